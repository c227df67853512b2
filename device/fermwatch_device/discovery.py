"""The ports and 1-Wire sensors of this computer, and who is using them."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from serial.tools.list_ports import comports

from fermwatch_device.drivers.ds18b20 import DEVICES

LINKS = Path("/dev/serial")


@dataclass(frozen=True)
class SerialPort:
    name: str  # one that survives a reboot, where there is one
    device: str
    description: str


def serial_ports(links: Path = LINKS) -> list[SerialPort]:
    return [
        SerialPort(
            stable_name(port.device, bool(port.serial_number), links),
            port.device,
            port.product or "",
        )
        for port in sorted(comports())
    ]


def stable_name(device: str, has_serial_number: bool, links: Path = LINKS) -> str:
    """Adapters with no serial number share one name under by-id, so they go by their socket."""
    folders = ("by-id", "by-path") if has_serial_number else ("by-path", "by-id")
    names = [link for folder in folders for link in sorted((links / folder).glob("*"))]
    names += sorted(links.parent.glob("serial[0-9]"))  # a Raspberry Pi's own UARTs
    target = os.path.realpath(device)
    return next((str(name) for name in names if os.path.realpath(name) == target), device)


def thermometers(devices: Path = DEVICES) -> list[Path]:
    return sorted(devices.glob("28-*"))


def users(ports: Iterable[str]) -> dict[str, list[str]]:
    """The other programs that have each port open, as far as this user may see."""
    devices = {port: os.path.realpath(port) for port in ports}
    found: dict[str, list[str]] = {port: [] for port in devices}
    for process in Path("/proc").glob("[0-9]*") if devices else ():
        with suppress(OSError):
            files = _open_files(process) if int(process.name) != os.getpid() else {}
            for port in (port for port, device in devices.items() if _uses(device, files)):
                found[port].append(f"{(process / 'comm').read_text().strip()} (pid {process.name})")
    return found


def _uses(device: str, files: Mapping[str, Path]) -> bool:
    # In a container, the same path is another terminal.
    if device not in files or not Path(device).exists() or not files[device].samefile(device):
        return False
    # An emulator keeps its own terminal open, and takes nothing from it.
    return not (device.startswith("/dev/pts/") and {"/dev/ptmx", "/dev/pts/ptmx"} & files.keys())


def _open_files(process: Path) -> dict[str, Path]:
    files = {}
    for descriptor in (process / "fd").iterdir():
        with suppress(FileNotFoundError):  # closed since the listing
            files[str(descriptor.readlink())] = descriptor
    return files
