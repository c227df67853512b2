"""The ports and 1-Wire sensors of this computer, and who is using them."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from serial.tools.list_ports import comports

from fermwatch_device.drivers.ds18b20 import DEVICES

LINKS = Path("/dev/serial")


@dataclass(frozen=True)
class Found:
    name: str  # one that survives a reboot, where there is one
    device: str
    description: str


def serial_ports(links: Path = LINKS) -> list[Found]:
    return [
        Found(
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


def users(port: str) -> list[str]:
    """The other programs that have the port open, as far as this user may see."""
    device, found = os.path.realpath(port), []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            files = _open_files(process)
            # An emulator keeps its own terminal open, and takes nothing from it.
            serves = device.startswith("/dev/pts/") and {"/dev/ptmx", "/dev/pts/ptmx"} & {*files}
            # In a container, the same path is another terminal.
            has_it = device in files and files[device].samefile(device)
            if has_it and not serves and int(process.name) != os.getpid():
                found.append(f"{(process / 'comm').read_text().strip()} (pid {process.name})")
    return found


def _open_files(process: Path) -> dict[str, Path]:
    files = {}
    for descriptor in (process / "fd").iterdir():
        with suppress(FileNotFoundError):  # closed since the listing
            files[str(descriptor.readlink())] = descriptor
    return files
