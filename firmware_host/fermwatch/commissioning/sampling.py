"""Takes one sample from each instrument, as the daemon would, and leaves no trace."""

import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import TemporaryDirectory

from fermwatch.core.alarms.credible import credible_range
from fermwatch.core.wiring import Wiring
from fermwatch_device.acquisition import Acquisition, Key
from fermwatch_device.driver import Details
from fermwatch_device.instrument import Instrument
from fermwatch_device.line import Stopped
from fermwatch_device.samples import Reading, Sample, Spectrum
from fermwatch_device.status import Status


def first_samples(
    instruments: Mapping[Key, Instrument],
    wirings: Mapping[str, Wiring],
    state_dir: Path,
    wait: float,
) -> tuple[dict[Key, Sample], dict[Key, Details]]:
    arrivals: SimpleQueue[tuple[Key, Sample]] = SimpleQueue()

    def emit(key: Key, sample: Sample) -> None:
        arrivals.put((key, sample))
        if isinstance(sample, Spectrum):
            raise Stopped  # before it is acknowledged, so that its sender keeps it for the daemon

    def all_heard() -> bool:
        return all(_is_whole(samples.get(key), one) for key, one in instruments.items())

    def share_temperature(vessel: str, celsius: float | None) -> None:
        for key in instruments:
            if key[0] == vessel:
                acquisition.set_temperature(key, celsius)

    def checked(key: Key, reading: Reading) -> Reading:
        """An impossible value fails, and a temperature goes to the vessel's pH probes."""
        quantity = instruments[key].rename.get(reading.quantity, reading.quantity)
        source = wirings[key[0]].sources.get(quantity) if key[0] in wirings else None
        if source is None or (value := reading.value) is None:
            return reading
        least, most = credible_range(quantity, source)
        if not least <= value <= most:
            return Reading(reading.quantity, value, Status.FAILURE, "which cannot be")
        if quantity == "temperature":
            change = source.conversion
            share_temperature(key[0], change.forward(value) if change else value)
        return reading

    samples: dict[Key, Sample] = {}
    with TemporaryDirectory() as scratch:
        with suppress(OSError):  # reference scans and calibration dates
            shutil.copytree(state_dir / "instruments", Path(scratch, "instruments"))
        acquisition = Acquisition(emit, Path(scratch))
        for (vessel, _), one in instruments.items():
            if vessel in wirings and one.is_thermometer():
                share_temperature(vessel, None)
        acquisition.update(instruments)
        deadline = time.monotonic() + wait
        try:
            with suppress(Empty):
                while not all_heard() and (left := deadline - time.monotonic()) > 0:
                    key, sample = arrivals.get(timeout=left)
                    if isinstance(sample, tuple):
                        sample = tuple(checked(key, reading) for reading in sample)
                    samples[key] = _joined(samples[key], sample) if key in samples else sample
            return samples, {key: acquisition.details(key) for key in instruments}
        finally:
            acquisition.stop()


def _is_whole(sample: Sample | None, instrument: Instrument) -> bool:
    """On MQTT, each of an instrument's quantities may come in a message of its own."""
    if isinstance(sample, tuple) and instrument.driver == "mqtt":
        return len(sample) == len(instrument.measures())
    return sample is not None


def _joined(first: Sample, later: Sample) -> Sample:
    if not isinstance(first, tuple) or not isinstance(later, tuple):
        return first
    known = {reading.quantity for reading in first}
    return (*first, *(reading for reading in later if reading.quantity not in known))
