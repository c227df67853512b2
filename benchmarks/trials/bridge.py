"""What a Mosquitto bridge loses between a node and the centre: why nodes connect directly."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from rig.broker import Broker, Listener
from rig.uplink import Uplink
from rig.waiting import until

COUNT = 5000
KEEPALIVE = 5


@contextmanager
def bridged(queue):
    with tempfile.TemporaryDirectory() as name:
        folders = Path(name, "centre"), Path(name, "node")
        for folder in folders:
            folder.mkdir()
        with Broker(folders[0]) as centre, Uplink(centre.port) as uplink:
            settings = (
                f"allow_anonymous true\nmax_queued_messages {queue}\npersistence true\n"
                f"persistence_location {folders[1]}/\nautosave_interval 60\n"
                f"connection centre\naddress 127.0.0.1:{uplink.port}\ntopic fermwatch/# out 1\n"
                f"cleansession false\nkeepalive_interval {KEEPALIVE}\nrestart_timeout 1\n"
            )
            with Broker(folders[1], settings) as local, Listener(centre.port) as heard:
                publish(local, "status", "online", retain=True)
                heard.wait("fermwatch/n1/status")
                yield local, uplink, heard


def publish(broker, leaf, *payloads, retain=False):
    """Returns once the node's own broker has confirmed them all."""
    with Listener(broker.port, "nothing") as node:
        codes = []
        node.client.on_publish = lambda _c, _u, _m, code, _p: codes.append(code)
        for payload in payloads:
            node.client.publish(f"fermwatch/n1/{leaf}", payload, 1, retain)
        until(lambda: len(codes) == len(payloads))
        return sum(not code.is_failure for code in codes)


def outage(what, queue, power_cut):
    with bridged(queue) as (local, uplink, heard):
        uplink.cut()
        confirmed = publish(local, "fv1/reading/ph", *range(COUNT))
        if power_cut:
            local.process.kill()
            local.process.wait()
            local.start()
        uplink.restore()
        until(lambda: publish(local, "last", "x") and (time.sleep(1) or heard.on("+/+/last")), 60)
        arrived = len(set(heard.on("fermwatch/n1/fv1/reading/ph")))
        print(f"{what}: {confirmed} confirmed to the node, {arrived} reached the centre")


def dead_node():
    with bridged(0) as (local, _, heard):
        local.process.kill()
        time.sleep(3 * KEEPALIVE)
        print(f"The node loses power: the centre has it {heard.on('fermwatch/n1/status')[-1]}")


def main() -> None:
    outage("Uplink down, Mosquitto's default queue", 1000, power_cut=False)
    outage("Uplink down, no limit on the queue", 0, power_cut=False)
    outage("The same, and the node loses power before an autosave", 0, power_cut=True)
    dead_node()


if __name__ == "__main__":
    main()
