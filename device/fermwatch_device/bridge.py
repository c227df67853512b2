"""From a watched folder to a serial line, by way of a spool on disk."""

import logging
import time
from collections import deque
from pathlib import Path

from msgspec.structs import replace

from fermwatch_device import link
from fermwatch_device.errors import InstrumentError
from fermwatch_device.files.watching import Watcher
from fermwatch_device.line import Line, PortError
from fermwatch_device.samples import Fault, Spectrum
from fermwatch_device.saving import replacing

log = logging.getLogger(__name__)

MAX_SPOOLED = 50_000  # five weeks of a spectrum a minute
RETRY = 1.0  # seconds
_MOST_BITS = 12  # that a byte takes on the line


class Spool:
    """Frames that await their acknowledgement, a file each.

    The analyser's own files would not do: it may reuse one name for every spectrum.
    """

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder, self._files = folder, deque(sorted(folder.glob("*.frame")))

    def __len__(self) -> int:
        return len(self._files)

    def add(self, spectrum: Spectrum, id: int) -> None:
        if len(self._files) >= MAX_SPOOLED:
            log.warning("The spool is full: its oldest spectrum is dropped")
            self.drop_oldest()
        number = int(self._files[-1].stem) + 1 if self._files else 0
        path = self._folder / f"{number:012}.frame"
        with replacing(path) as draft:
            draft.write_bytes(link.encode(spectrum, id))
        self._files.append(path)

    def oldest(self) -> tuple[Spectrum, int] | None:
        """With its present age, and the id that lets the node know a repeat."""
        while self._files:
            path = self._files[0]
            match link.Decoder().feed(path.read_bytes()) if path.exists() else None:
                case [link.Frame(id, Spectrum() as spectrum)]:
                    waited = abs(time.time() - path.stat().st_mtime)  # old, if the clock went back
                    return replace(spectrum, age=spectrum.age + waited), id
            log.warning("%s is damaged, and is dropped", path)
            self.drop_oldest()
        return None

    def drop_oldest(self) -> None:
        self._files.popleft().unlink(missing_ok=True)


class Bridge:
    def __init__(self, watcher: Watcher, spool: Spool, line: Line) -> None:
        self._watcher, self._spool, self._line = watcher, spool, line
        self._decoder = link.Decoder()
        self._fault: Fault | None = None
        self._trouble = ""

    def run(self) -> None:
        while True:
            self._collect()
            due = time.monotonic() + self._watcher.interval
            while self._send() and time.monotonic() < due:
                pass
            time.sleep(max(due - time.monotonic(), 0))

    def _collect(self) -> None:
        try:
            for sample in self._watcher.look():
                self._fault = sample if isinstance(sample, Fault) else None
                if isinstance(sample, Spectrum):
                    self._spool.add(sample, sample.id)
                    log.info("Read %s", self._watcher.last_file)
        except (InstrumentError, OSError) as error:  # after a full disk, the spectrum comes again
            self._fault = Fault(f"The bridge says: {error}")
            self._tell(str(error))
            time.sleep(RETRY)

    def _send(self) -> bool:
        """Whether a spectrum was delivered."""
        try:
            self._line.open()
            if waiting := self._spool.oldest():
                return self._deliver(*waiting)
            if self._fault:
                self._line.write(link.encode(self._fault))
                self._fault = None
        except PortError as error:
            self._tell(f"{error}. Spectra are kept until then")
        return False

    def _deliver(self, spectrum: Spectrum, id: int) -> bool:
        frame = link.encode(spectrum, id)
        # A write returns before its bytes are on the wire.
        deadline = time.monotonic() + _MOST_BITS * len(frame) / self._line.settings.baud + RETRY
        self._line.write(frame)
        while (left := deadline - time.monotonic()) > 0:
            if link.Frame(id, None) in self._decoder.feed(self._line.read(left)):
                self._spool.drop_oldest()
                self._tell("")
                return True
        self._tell("The node does not answer: check the cable. Spectra are kept until it does")
        return False

    def _tell(self, trouble: str) -> None:
        """Logs each new trouble once. An empty one means that all is well again."""
        if trouble != self._trouble:
            self._trouble = trouble
            log.warning(
                "%s", trouble or f"The node answers again; {len(self._spool)} still to send"
            )
