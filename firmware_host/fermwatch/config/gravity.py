"""The `gravity` table."""

from typing import Annotated

from msgspec import Meta, Struct

from fermwatch_device.durations import DAY, HOUR, Duration

LEAST_ATTENUATION = 2  # percent. Less is a share, under which any stop would be a finish


class GravitySettings(Struct, frozen=True, forbid_unknown_fields=True):
    attenuation: Annotated[float, Meta(gt=0, le=130)] = 80  # percent, that the yeast reaches
    tolerance: Annotated[float, Meta(gt=0, le=100)] = 15  # points less, under which a stop is stuck
    max_lag: Duration = Duration(2 * DAY)
    stuck_after: Duration = Duration(36 * HOUR)

    def __post_init__(self) -> None:
        if self.attenuation < LEAST_ATTENUATION:
            raise ValueError("`attenuation` is a percentage, such as 80")
        if self.stuck_after < 6 * HOUR:
            raise ValueError('`stuck_after` must be at least "6h"')
