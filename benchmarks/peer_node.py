"""A node as a skilled user would write it: pyserial, paho and the peers, and nothing stored.

Usage: peer_node.py FOLDER PORT relay|models. A relay only checks each frame and passes a number on.
"""

import json
import pickle
import socket
import struct
import sys
import threading
import time
from pathlib import Path
from zlib import crc32

import paho.mqtt.client as paho
import serial

HEADER, TOPIC = 22, "fermwatch/n1/fv1/reading/"


def frames(path):
    """The float32 values of each spectrum-link frame."""
    port = serial.Serial(str(path), 115_200)
    while True:
        head = port.read(HEADER)
        body = port.read(struct.unpack_from("<I", head, 6)[0] + 4)
        if crc32(body[:-4], crc32(head[:-4])) == struct.unpack("<I", body[-4:])[0]:
            yield body[-4 - 4 * struct.unpack_from("<I", body)[0] : -4]


def poll(folder, publish, sugeno):
    ports = {
        "temperature": serial.Serial(str(folder / "rtd")),
        "ph": serial.Serial(str(folder / "ph")),
    }
    for port in ports.values():
        port.write(b"C,0\r")
        port.read_until(b"*OK\r")
    while True:
        values = {}
        for quantity, port in ports.items():
            port.write(b"R\r")
            values[quantity] = float(port.read_until(b"*OK\r").split(b"\r")[0])
            publish(quantity, value=values[quantity])
        publish("enzyme_activity", value=sugeno((values["ph"], values["temperature"])))
        time.sleep(5)


def main(folder, port, mode):
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
    client.connect("127.0.0.1", port)
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    client.loop_start()

    def publish(quantity, **fields):
        client.publish(TOPIC + quantity, json.dumps({"ts": time.time(), **fields}), 1, retain=True)

    if mode == "relay":
        for values in frames(folder / "nir"):
            publish("od600", value=struct.unpack_from("<f", values)[0])
    import numpy as np

    from rig.sugeno import in_simpful

    model, system = pickle.loads((folder / "peers.pickle").read_bytes())
    threading.Thread(target=poll, args=(folder, publish, in_simpful(system)), daemon=True).start()
    for values in frames(folder / "nir"):
        row = model.predict(np.frombuffer(values, "<f4")[None].astype(float))[0].tolist()
        publish("od600", **dict(zip(("value", "lower", "upper", "t2", "q"), row, strict=True)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
