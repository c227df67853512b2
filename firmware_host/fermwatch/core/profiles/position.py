"""Where a batch stands in its profile. This record is a stored format."""

from msgspec import Struct

from fermwatch.core.facts.baseline import Bounds


class Position(Struct):
    """Times are steady."""

    profile: str | None = None
    step: str | None = None
    since: float = 0.0
    user: str | None = None
    ramp_from: dict[str, float] = {}
    earlier: dict[str, Bounds] = {}  # the limits before this step, until the value is in its own
    moving: set[str] = set()  # quantities that have yet to reach a new set point
    met_since: float | None = None  # the step's condition
