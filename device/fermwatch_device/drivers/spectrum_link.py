"""Spectra in Fermwatch's own serial format, which `fermwatch bridge` sends."""

from collections.abc import Iterator
from contextlib import suppress

from fermwatch_device import link
from fermwatch_device.driver import Details, Station
from fermwatch_device.drivers.streaming import StreamDriver, Streaming
from fermwatch_device.samples import Sample

_LAST_ID = "last-id.v1"


class SpectrumLink(Streaming, frozen=True, kw_only=True):
    def make_driver(self, station: Station) -> "LinkDriver":
        return LinkDriver(self, station)


class LinkDriver(StreamDriver[SpectrumLink]):
    def __init__(self, settings: SpectrumLink, station: Station) -> None:
        super().__init__(settings, station)
        self._decoder = link.Decoder()
        self._dropped = self._last_id = 0
        with suppress(OSError, ValueError):
            self._last_id = int((station.folder / _LAST_ID).read_text())

    def receive(self, data: bytes) -> Iterator[Sample]:
        for frame in self._decoder.feed(data):
            if (sample := frame.content) is None:
                continue
            if not frame.id or frame.id != self._last_id:  # else our acknowledgement was lost
                yield sample
            if frame.id:
                self._remember(frame.id)
                self.station.line.write(link.encode(None, frame.id))

    def damage(self) -> str | None:
        before, self._dropped = self._dropped, self._decoder.dropped
        if self._dropped == before:
            return None
        return "Only damaged frames arrive: check the baud rate and the cable"

    def details(self) -> Details:
        return {"dropped_bytes": self._dropped}

    def _remember(self, id: int) -> None:
        if id != self._last_id:
            self._last_id = id
            with suppress(OSError):  # a full disk must not stop the spectra
                self.station.file(_LAST_ID).write_text(str(id))
