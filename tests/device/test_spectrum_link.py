import errno
import struct
from types import SimpleNamespace
from zlib import crc32

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fermwatch_device import bridge, link
from fermwatch_device.emulators.terminal import Emulator
from fermwatch_device.samples import Axis, Fault, Spectrum
from rig.bench import Bench, instrument
from rig.scripted import ScriptedLine
from rig.waiting import until

SPECTRUM = Spectrum(np.array([0.5, 1, 2]), Axis(np.array([1000.0, 1100, 1200]), "nm"), "absorbance")


def framed(body, kind=1, version=1, length=None):
    """By the specification, not by the encoder."""
    head = b"\xf5FWL" + struct.pack("<BBIQ", version, kind, length or len(body), 7)
    return head + struct.pack("<I", crc32(head)) + body + struct.pack("<I", crc32(head + body))


def body(points=3, age=0.0, axis=(1000, 1200)):
    fixed = struct.pack("<IdBBBB", points, age, 4, 1, 1, 10)
    return fixed + b"absorbance" + struct.pack("<2d3f", *axis, 0.5, 1, 2)


@st.composite
def spectra(draw):
    values = np.array(draw(st.lists(st.floats() | st.floats(width=32), min_size=2, max_size=20)))
    steps = st.lists(st.floats(0.1, 9), min_size=len(values), max_size=len(values))
    axis = draw(st.none() | steps.map(lambda s: Axis(np.cumsum(s)[::-1], "cm-1")))
    return Spectrum(values, axis, draw(st.text(max_size=9)), draw(st.floats(0, 1e6)))


def test_the_encoder_follows_the_specification():
    assert link.encode(SPECTRUM, 7) == framed(body())
    assert link.encode(None, 7) == framed(b"", kind=2)


@given(spectra())
def test_a_frame_is_whole_at_its_last_byte_and_loses_nothing(spectrum):
    decoder, data = link.Decoder(), link.encode(spectrum)
    *early, [frame] = [decoder.feed(bytes([byte])) for byte in data]
    got = frame.content
    assert not any(early) and not decoder.dropped and not decoder.buffer
    np.testing.assert_array_equal(got.values, spectrum.values)
    assert (got.y_unit, got.age, bool(got.axis)) == (
        spectrum.y_unit,
        spectrum.age,
        bool(spectrum.axis),
    )
    if got.axis:
        np.testing.assert_allclose(got.axis.points, spectrum.axis.points, rtol=1e-12)


@given(
    st.lists(st.tuples(spectra(), st.sampled_from("wfcn"), st.integers(0, 9999))),
    st.integers(1, 99),
)
def test_exactly_the_intact_frames_come_through(plan, piece):
    stream, intact = b"", []
    for id, (spectrum, fate, number) in enumerate(plan):
        frame = bytearray(link.encode(spectrum, id))
        at = number % len(frame)
        if fate == "f":
            frame[at] ^= 1 << number % 8
        elif fate == "c":
            del frame[min(at, len(frame) - 4) :]
        else:
            intact.append(id)
        stream += link.MAGIC[: at % 5] * (fate == "n") + frame
    decoder = link.Decoder()
    pieces = [stream[at : at + piece] for at in range(0, len(stream), piece)]
    assert [frame.id for data in pieces for frame in decoder.feed(data)] == intact


def test_an_oversized_frame_is_not_waited_for():
    decoder = link.Decoder()
    decoder.feed(framed(bytes(5000), length=link.MAX_BODY + 1))
    assert len(decoder.buffer) < 4


@pytest.mark.parametrize(
    "frame",
    [
        framed(body(), version=2),
        framed(body(), kind=9),
        framed(body()[:5]),
        framed(body(points=4)),
        framed(body(age=float("nan"))),
        framed(body(axis=(-1, 5))),
        framed(body(axis=(5, 5))),
    ],
)
def test_an_intact_frame_that_makes_no_sense_is_a_fault(frame):
    [decoded] = link.Decoder().feed(frame)
    assert isinstance(decoded.content, Fault)


def test_an_unchanged_axis_is_the_same_object():
    frames = link.Decoder().feed(2 * framed(body()) + framed(body(axis=(1000, 1300))))
    first, second, third = (frame.content.axis for frame in frames)
    assert first is second and third.points.tolist() == [1000, 1150, 1300]


@pytest.mark.parametrize("odd", [body(points=4), body(age=-1), body()[:-1], body(axis=(5, 5))])
def test_a_frame_is_checked_even_if_it_resembles_the_last(odd):
    frames = link.Decoder().feed(framed(body()) + framed(odd) + framed(body(age=9)))
    assert [type(frame.content) for frame in frames] == [Spectrum, Fault, Spectrum]
    assert frames[2].content.age == 9


class Sender(Emulator):
    """Repeats one frame, as if no acknowledgement ever reached it."""

    every, frame = 0.02, link.encode(SPECTRUM, 41)

    def __init__(self, path):
        super().__init__(path)
        self.acknowledged, self._decoder = [], link.Decoder()

    def tick(self):
        self.send(self.frame)

    def receive(self, data):
        self.acknowledged += [frame.id for frame in self._decoder.feed(data)]


def test_a_repeat_is_acknowledged_but_counted_once_even_across_a_restart(tmp_path):
    with Sender(tmp_path / "link") as sender:
        settings = instrument("spectrum-link", sender.path, every=60.0)
        with Bench(tmp_path, settings) as first:
            until(lambda: sender.acknowledged.count(41) > 2)
        with Bench(tmp_path, settings) as second:
            before = len(sender.acknowledged)
            until(lambda: len(sender.acknowledged) > before + 2)
            sender.frame = link.encode(SPECTRUM, 42)
            until(lambda: 42 in sender.acknowledged)
    assert (len(first.of()), len(second.of())) == (1, 1)


def test_nothing_but_noise_is_a_fault(tmp_path):
    with Sender(tmp_path / "link") as sender:
        sender.baud = 9600
        with Bench(tmp_path, instrument("spectrum-link", sender.path)) as bench:
            bench.fault("baud rate")


def test_a_bridge_whose_disk_is_full_tells_the_node_and_runs_on(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(bridge, "RETRY", 0)
    monkeypatch.setattr(bridge.Spool, "add", full)
    line = ScriptedLine(instrument("spectrum-link", "loop://"), [])
    sender = bridge.Bridge(SimpleNamespace(look=lambda: [SPECTRUM]), bridge.Spool(tmp_path), line)
    sender._collect()
    sender._send()
    [frame] = link.Decoder().feed(b"".join(line.written))
    assert "No space left" in frame.content.reason
