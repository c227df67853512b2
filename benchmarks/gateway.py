"""The gateway with 50 simulated nodes and 1,000 values, against a Node-RED flow.

    npm install --prefix red node-red@4 node-opcua@2.160.0 jsmodbus@5
    NODE_RED=red/node_modules/.bin/node-red PYTHONPATH=tests python -m benchmarks.gateway

The flow runs node-opcua's and jsmodbus's servers in one function node. It serves only the values,
with no alarms, units or staleness. Each side has its own broker, with the same messages on it.
The row "mqtt" is the floor: the time to a plain subscriber, through the broker alone.
"""

import json
import os
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import psutil

from benchmarks.timing import row
from rig.broker import Broker, Listener, free_port, listening
from rig.fleet import publish, reading, send, vessel_messages
from rig.gateway import Gateway, Peers, SparkplugHost
from rig.waiting import until

NODES, VESSELS, QUANTITIES = 50, 5, ("temperature", "ph", "od600", "gravity")
EVERY = 5.0  # seconds between two readings of a value
COUNTED = 15.0  # seconds in which CPU time is counted
ROUNDS, WARM_UP = 120, 20
PATHS = [(f"n{n}", f"v{v}", q) for n in range(NODES) for v in range(VESSELS) for q in QUANTITIES]
IDS = [".".join(path) for path in PATHS]
PROBED = 2  # the first values are sent only by the probe
REGISTERS = (
    "registers = { " + ", ".join(f'{4 * n} = "{"/".join(p)}"' for n, p in enumerate(PATHS)) + " }"
)

ON_START = """
const { ua, modbus, net, plan } = global.get("parts");
const holding = Buffer.alloc(8 * plan.ids.length), slots = new Map();
const server = new ua.OPCUAServer({
    host: "127.0.0.1", hostname: "127.0.0.1", port: plan.opcua, securityPolicies: ["None"],
    securityModes: [ua.MessageSecurityMode.None],
    serverCertificateManager: new ua.OPCUACertificateManager({ rootFolder: plan.pki }),
    userCertificateManager: new ua.OPCUACertificateManager({ rootFolder: plan.pki }),
    serverCapabilities: { minSupportedSampleRate: 0 },
});
await server.initialize();
const space = server.engine.addressSpace;
plan.ids.forEach((id, n) => slots.set(id, [8 * n, space.getOwnNamespace().addVariable({
    organizedBy: space.rootFolder.objects, nodeId: `s=${id}`, browseName: id, dataType: "Double",
    minimumSamplingInterval: 0,
})]));
await server.start();
const sockets = new net.Server({ noDelay: true });
new modbus.server.TCP(sockets, { holding });
sockets.listen(plan.modbus, "127.0.0.1");
context.set("served", { ua, holding, slots });
"""
ON_MESSAGE = """
const { ua, holding, slots } = context.get("served");
const [, name, vessel, , quantity] = msg.topic.split("/"), reading = msg.payload;
const [offset, variable] = slots.get(`${name}.${vessel}.${quantity}`);
holding.writeFloatBE(reading.value ?? NaN, offset);
holding.writeUInt16BE(reading.status_code, offset + 4);
const status = reading.status_code ? ua.StatusCodes.Bad : ua.StatusCodes.Good;
const value = { dataType: "Double", value: reading.value };
variable.setValueFromSource(value, status, new Date(reading.ts));
"""


def modules():
    return os.environ | {"NODE_PATH": str(Path(os.environ["NODE_RED"]).absolute().parents[1])}


@contextmanager
def node_red(folder, broker):
    ports = {"opcua": free_port(), "modbus": free_port()}
    plan = json.dumps(ports | {"ids": IDS, "pki": str(folder / "pki")})
    topic = {"topic": "fermwatch/+/+/reading/+", "qos": "0", "datatype": "json", "broker": "b"}
    flow = [
        {"id": "t", "type": "tab"},
        {"id": "b", "type": "mqtt-broker", "broker": "127.0.0.1", "port": broker.port},
        {"id": "in", "z": "t", "type": "mqtt in", "wires": [["serve"]], **topic},
        {"id": "serve", "z": "t", "type": "function", "initialize": ON_START, "func": ON_MESSAGE},
    ]
    (folder / "flows.json").write_text(json.dumps(flow))
    (folder / "settings.js").write_text(
        "module.exports = { flowFile: 'flows.json', httpAdminRoot: false, httpNodeRoot: false,"
        "uiHost: '127.0.0.1', telemetry: { enabled: false }, functionGlobalContext: { parts: {"
        "ua: require('node-opcua'), modbus: require('jsmodbus'), net: require('net'),"
        f"plan: {plan} }} }} }}"
    )
    command = [os.environ["NODE_RED"], "--userDir", folder]
    with subprocess.Popen(command, env=modules(), stdout=subprocess.DEVNULL) as process:
        try:
            until(lambda: listening(ports["modbus"]), 120)
            yield process, ports
        finally:
            process.terminate()


@contextmanager
def fleet(broker):
    """Each value is its own number in the list, and a fraction that changes."""

    def keep_sending():
        start, count = time.monotonic(), 0
        while not stop.wait(max(0, start + count * EVERY / len(PATHS) - time.monotonic())):
            turn, n = divmod(count, len(PATHS))
            node, vessel, quantity = PATHS[n]
            if n >= PROBED:
                send(client, node, reading(quantity, n + turn % 8 / 8, vessel=vessel, lasts=30))
            count += 1

    stop = threading.Event()
    with Listener(broker.port, "nothing") as listener:
        client = listener.client
        for n in range(NODES):
            vessels = (vessel_messages(f"v{v}", QUANTITIES) for v in range(VESSELS))
            publish(client, f"n{n}", [message for vessel in vessels for message in vessel])
        (sender := threading.Thread(target=keep_sending)).start()
        try:
            yield
        finally:
            stop.set()
            sender.join()


def usage(process):
    """Resident MB, and seconds of CPU."""
    process = psutil.Process(process.pid)
    return process.memory_info().rss / 1e6, sum(process.cpu_times()[:2])


def cpu_for_a_reading(*processes):
    """In milliseconds, of each."""
    before = [usage(process)[1] for process in processes]
    time.sleep(COUNTED)
    used = (usage(process)[1] - start for process, start in zip(processes, before, strict=True))
    return [1000 * seconds / (COUNTED * len(PATHS) / EVERY) for seconds in used]


def side_by_side(folder):
    with ExitStack() as stack:
        for name in ("ours", "peer"):
            (folder / name).mkdir()
        ours, peer = (stack.enter_context(Broker(folder / name)) for name in ("ours", "peer"))
        stack.enter_context(fleet(ours))
        stack.enter_context(fleet(peer))
        gateway = stack.enter_context(Gateway(folder / "ours", ours, opcua="", modbus=REGISTERS))
        red, ports = stack.enter_context(node_red(folder / "peer", peer))
        sides = [
            {"broker": ours.url, "namespace": 2, **gateway.ports},
            {"broker": peer.url, "namespace": 1, **ports},
        ]
        plan = {"sides": sides, "ids": IDS, "rounds": ROUNDS, "pki": str(folder / "pki")}
        (folder / "plan.json").write_bytes(msgspec.json.encode(plan | {"reading": reading()}))
        probe = ["node", Path(__file__).with_name("gateway_probe.js"), folder / "plan.json"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(probe, env=modules(), **pipes) as client:
            assert "timed\n" in client.stdout
            subscribed = cpu_for_a_reading(gateway.process, red)
            client.stdin.close()
            results = json.loads(client.stdout.read().rpartition("results ")[2])
        memory = [usage(process)[0] for process in (gateway.process, red)]
        alone = cpu_for_a_reading(gateway.process, red)
    for result in results:
        for values in (result["opcua"], result["modbus"]):
            assert list(map(int, values[PROBED:])) == list(range(PROBED, len(PATHS)))
    for kind in ("mqtt", "modbus", "read", "subscription"):
        times = [result["times"][kind][WARM_UP:] for result in results]
        row(f"Reading to client, {kind}: median", *map(statistics.median, times), "ms")
        for percent in (10, 90):
            cuts = (statistics.quantiles(each, n=100)[percent - 1] for each in times)
            row(f"  {percent}th percentile", *cuts, "ms")
    row("Publishing interval granted, for 1 ms", *(result["interval"] for result in results), "ms")
    row("Resident memory", *memory, "MB")
    row("CPU a reading, with a client subscribed to all", *subscribed, "ms")
    row("CPU a reading, with no client", *alone, "ms")


def all_four(folder):
    tables = {"opcua": "", "modbus": REGISTERS, "prometheus": "", "sparkplug": ""}
    with (
        Broker(folder) as broker,
        fleet(broker),
        Peers(folder / "pki") as peers,
        SparkplugHost(broker.port, peers) as host,
    ):
        start = time.monotonic()
        with Gateway(folder, broker, **tables) as gateway:
            until(lambda: gateway.registers(4 * len(PATHS) - 2) == [0])
            print(
                f"From the start until the last value is served: {time.monotonic() - start:.1f} s"
            )
            until(lambda: gateway.series("node_alarms_standing") == [0] * NODES)
            until(lambda: host.of_kind("DBIRTH") and len(host.devices) == NODES)
            start, (_, before) = time.monotonic(), usage(gateway.process)
            for _ in range(2):
                time.sleep(10)
                assert len(gateway.series("value")) == len(PATHS)
            memory, after = usage(gateway.process)
            share = (after - before) / (time.monotonic() - start)
            print(f"All four protocols: {memory:.0f} MB, {share:.0%} of a core")
            print(f"Sparkplug metrics: {sum(map(len, host.devices.values()))}")
            start = time.monotonic()
            page = gateway.metrics()
            print(f"A scrape of {page.count(chr(10))} lines: {time.monotonic() - start:.2f} s")


def main() -> None:
    for part in (side_by_side, all_four):
        with tempfile.TemporaryDirectory() as name:
            part(Path(name))


if __name__ == "__main__":
    main()
