"""The UART frames of TI's DLP NIRscan Nano, as its firmware 2.1.0 defines them. No I/O."""

import struct
from enum import IntEnum

import numpy as np
from msgspec import Struct

from fermwatch_device.drivers.referenced import sent_axis
from fermwatch_device.errors import InstrumentError
from fermwatch_device.samples import Spectrum

START, END = b"ABCD", b"DCBA"
HEAD = struct.Struct("<4sIBBH")  # start, checksum, flags, sequence, length
WRITE, READ, ERROR, BUSY = 0x40, 0xC0, 0x10, 0x20
MAX_DATA, MAX_POINTS = 510, 575
DECODED = 8  # the file type of a scan that the device has decoded
RECORD = np.dtype([("nm", "<f8"), ("intensity", "<i4")])
# The other error bits are of parts that a spectrum does not depend on, such as the SD card.
FAULTS = {
    0x1: "scan",
    0x2: "ADC",
    0x8: "EEPROM",
    0x20: "decoding",
    0x40: "hardware",
    0x400: "memory",
}


class Command(IntEnum):
    FILE_SIZE = 0x002D
    FILE_DATA = 0x002E
    VERSIONS = 0x0216
    START_SCAN = 0x0218
    SCAN_STATUS = 0x0219
    GAIN = 0x0228
    DECODE = 0x0239
    DECODE_STATUS = 0x023A
    HIBERNATION = 0x030E
    ERRORS = 0x0404
    CLEAR_ERRORS = 0x0405


class Damaged(InstrumentError):
    def __init__(self) -> None:
        super().__init__("Its reply is damaged: check the baud rate and the wiring")


class Frame(Struct, frozen=True):
    flags: int
    sequence: int
    command: int
    data: bytes = b""


def encode(frame: Frame) -> bytes:
    head = struct.pack("<BBHH", frame.flags, frame.sequence, 2 + len(frame.data), frame.command)
    return START + struct.pack("<I", sum(head + frame.data)) + head + frame.data + END


def size_after(head: bytes) -> int:
    """How many bytes follow a frame's first `HEAD.size`. The markers can occur inside the data."""
    start, _, _, _, length = HEAD.unpack(head)
    if start != START or not 2 <= length <= 2 + MAX_DATA:
        raise Damaged
    return int(length) + len(END)


def decode(raw: bytes) -> Frame:
    if len(raw) < HEAD.size or len(raw) != HEAD.size + size_after(raw[: HEAD.size]):
        raise Damaged
    _, checksum, flags, sequence, _ = HEAD.unpack_from(raw)
    if not raw.endswith(END) or checksum != sum(raw[8:-4]):
        raise Damaged
    return Frame(flags, sequence, int.from_bytes(raw[12:14], "little"), raw[14:-4])


def parse_scan(file: bytes) -> Spectrum:
    """A count, then a wavelength and an intensity for each point."""
    count = int.from_bytes(file[:4], "little")
    if len(file) != 4 + count * RECORD.itemsize:
        raise Damaged
    records = np.frombuffer(file, RECORD, offset=4)
    return Spectrum(records["intensity"].astype(np.float64), sent_axis(records["nm"].copy(), "nm"))
