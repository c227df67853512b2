"""Joins the instruments' threads to the node: samples go in, and temperatures come back."""

import math
import threading
import time
from collections.abc import Callable

from fermwatch.core.vessel import Vessel
from fermwatch.daemon.node import Node
from fermwatch_device.acquisition import Acquisition, Key
from fermwatch_device.errors import NotStored
from fermwatch_device.samples import Sample, Spectrum


class Sampling:
    def __init__(self, node: Node, lock: threading.Lock, published: Callable[[], None]) -> None:
        """`published` is called under the lock, after each sample."""
        self.acquisition = Acquisition(self._take, node.store.folder)
        self.accepting = True
        self.last_taken = -math.inf  # on the monotonic clock
        self._node, self._lock, self._published = node, lock, published

    def share_temperatures(self) -> None:
        """Tells each vessel's instruments its temperature. Call it under the lock."""
        for vessel in self._node.vessels.values():
            self._share_temperature(vessel)

    def _take(self, key: Key, sample: Sample) -> None:
        """On the driver's thread, which so goes on only once the sample is committed."""
        node, (name, label) = self._node, key
        with self._lock:
            vessel = node.vessels.get(name)
            if not (self.accepting and vessel and label in vessel.instruments):
                if isinstance(sample, Spectrum) and sample.id:
                    raise NotStored("its vessel is not running")
                return
            try:
                node.receive(vessel, label, sample)
                if (source := vessel.wiring.sources.get("temperature")) and source.name == label:
                    self._share_temperature(vessel)
            except NotStored:
                raise  # the history has an alarm of its own
            except Exception as error:
                node.report_fault(
                    f"Taking a sample from {name}/{label}", error, node.timeline.now()
                )
                raise  # so that the driver does not acknowledge it
            self.last_taken = time.monotonic()
            self._published()

    def _share_temperature(self, vessel: Vessel) -> None:
        if "temperature" in vessel.wiring.sources:
            present = vessel.values.present.get("temperature")
            for label in vessel.instruments:
                self.acquisition.set_temperature(
                    (vessel.name, label), present.estimate.value if present else None
                )
