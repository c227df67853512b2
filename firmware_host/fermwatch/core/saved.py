"""What a vessel remembers across a restart. These records are a stored format."""

from typing import Any

from msgspec import Struct

from fermwatch.contract.messages import VesselState
from fermwatch.core.alarm_states import AlarmRecord
from fermwatch.core.facts.contents import Contents
from fermwatch.core.facts.past import LabResult
from fermwatch.core.facts.trace import Trace

Promotions = dict[str, list[str]]
"""For a model of the config, those that users have put in its place. The last one is live."""


class BatchRecord(Struct, kw_only=True):
    id: str
    name: str
    started: float  # on the wall clock, as is `ended`
    ended: float | None = None
    strain: str | None = None
    generation: int | None = None
    ph: float | None = None
    properties: dict[str, float | str] = {}
    good: bool = False
    kg: float | None = None
    parent: str | None = None  # the id of the batch that its yeast was moved from
    ancestry: list[str] = []  # newest first
    top_up_from: str | None = None  # the vessel, for as long as that top-up can be undone
    top_up_at: float | None = None


class SavedVessel(Struct):
    contents: Contents
    state: VesselState = "in_use"
    batch: BatchRecord | None = None  # the running one, or the one that has just ended
    earlier: list[BatchRecord] = []  # the last few before it
    alarms: dict[str, AlarmRecord] = {}
    traces: dict[str, Trace] = {}
    results: list[LabResult] = []  # in order of sampling
    monitors: dict[str, Any] = {}  # each one's own state, by its name
    promotions: Promotions = {}

    @property
    def running(self) -> BatchRecord | None:
        return self.batch if self.batch and self.batch.ended is None else None

    @property
    def batches(self) -> list[BatchRecord]:
        return [*self.earlier, self.batch] if self.batch else self.earlier

    def batch_at(self, wall: float) -> BatchRecord | None:
        for batch in reversed(self.batches):
            # A message's time is cut to whole milliseconds.
            if batch.started - 0.001 <= wall and (batch.ended is None or wall <= batch.ended):
                return batch
        return None
