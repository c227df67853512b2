import errno
import socket
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest
import serial
from serial.rfc2217 import PortManager

from fermwatch_device.emulators.terminal import Emulator
from fermwatch_device.errors import InstrumentError
from fermwatch_device.line import Line, PortError
from rig.bench import instrument


@pytest.mark.filterwarnings("ignore::DeprecationWarning:serial")
def test_an_rfc2217_server_gets_the_line_settings_and_its_loss_is_noticed():
    looped = serial.serial_for_url("loop://", timeout=0)

    def serve():
        with server.accept()[0] as connection:
            manager = PortManager(looped, SimpleNamespace(write=connection.sendall))
            while (data := b"".join(manager.filter(connection.recv(99)))) != b"!":
                connection.sendall(b"".join(manager.escape(data)))

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        url = f"rfc2217://127.0.0.1:{server.getsockname()[1]}"
        with closing(Line(instrument("hamilton-ph", url))) as line:
            line.write(b"\xffab\r")
            assert line.read_until(b"\r", 30) == b"\xffab"
            assert (looped.baudrate, looped.stopbits) == (19_200, 2)
            line.write(b"!")
            with pytest.raises(PortError, match="was lost"):
                line.read(30)


class Trickle(Emulator):
    every = 0.005

    def tick(self):
        self.send(b"x")


def test_noise_does_not_stretch_a_deadline(tmp_path):
    with Trickle(tmp_path / "p") as noise, closing(Line(instrument("ezo-ph", noise.path))) as line:
        assert line.has_input(30)
        with pytest.raises(InstrumentError, match="incomplete"):
            line.read_until(b"\r", 0.05, limit=10**9)


@pytest.mark.parametrize("use", [Line.read, Line.discard, lambda line: line.write(b"x")])
def test_unplugging_is_one_kind_of_error_and_the_stable_path_reopens(tmp_path, use):
    with Trickle(tmp_path / "p") as far, closing(Line(instrument("ezo-ph", far.path))) as line:
        line.open()
        far.unplug()
        with pytest.raises(PortError, match="was lost"):
            use(line)
        with Emulator(tmp_path / "takes its number"), far:
            assert line.read_exactly(1, 30) == b"x"


def test_a_refused_port_names_the_group(monkeypatch):
    def refuse(*_, **__):  # root, who runs many test machines, is refused nothing
        raise serial.SerialException(errno.EACCES, "could not open port")

    monkeypatch.setattr(serial, "serial_for_url", refuse)
    with pytest.raises(PortError, match="dialout"):
        Line(instrument("ezo-ph", "port")).open()
