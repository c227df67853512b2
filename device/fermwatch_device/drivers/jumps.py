"""Damage in spectra that come with no checksum: a changed digit or bit moves one point alone."""

from collections import deque
from typing import NamedTuple

import numpy as np

from fermwatch_device.samples import Floats

JUMP = 4  # times the sharpest step elsewhere
MANY_POINTS = 32  # among fewer, noise alone can look like a jump, so earlier spectra count too
FEWEST_POINTS = 5
MEMORY = 12  # how many past jumps, and how many past spectra, are remembered
SOON = 4  # spectra within which a point that jumps again counts as a noisy pixel
JUMPING = "Single points of its spectra jump about: check the cable"

# Of spectra with a changed digit, about a fifth look sound. So a line on which several were seen to
# be damaged has damaged others. One alone may be a sender that restarted.
RECENT_SPECTRA, TOO_MANY_DAMAGED = 100, 2
UNRELIABLE = "Its line has lately damaged spectra, and it sends no checksum: check the cable"


class DamageRecord:
    """Which of the last spectra were seen to be damaged."""

    def __init__(self) -> None:
        self._damaged: deque[bool] = deque(maxlen=RECENT_SPECTRA)

    def add(self, damaged: bool) -> None:
        self._damaged.append(damaged)

    @property
    def doubt(self) -> str | None:
        """Why a spectrum that looks sound may not be."""
        return UNRELIABLE if self._damaged.count(True) >= TOO_MANY_DAMAGED else None


class _Jump(NamedTuple):
    spectrum: int
    point: int
    size: float


class JumpCheck:
    def __init__(self) -> None:
        self._last: Floats = np.zeros(0)
        self._jumps: deque[_Jump] = deque(maxlen=MEMORY)
        self._count = 0  # of spectra
        self._steps: deque[float] = deque(maxlen=MEMORY)  # each spectrum's sharpest, jumps aside

    def passes(self, values: Floats) -> bool:
        if len(values) < FEWEST_POINTS:
            return True
        has_last = len(values) == len(self._last)
        if not has_last:
            self._steps.clear()
        change = values - self._last if has_last else values
        if len(values) >= MANY_POINTS:
            jumps, _ = _lone_jumps(change, usual=0.0, most=2)
        elif has_last:
            jumps, sharpest = _lone_jumps(change, usual=max(self._steps, default=np.inf), most=1)
            self._steps.append(sharpest)
        else:
            jumps = {}
        self._count += 1
        is_sound = all(self._is_noisy(point, size, len(values)) for point, size in jumps.items())
        self._jumps.extend(_Jump(self._count, point, size) for point, size in jumps.items())
        if is_sound:
            self._last = values
        return is_sound

    def _is_noisy(self, point: int, size: float, points: int) -> bool:
        """Damage strikes anywhere, so a point that jumps as far again, soon or often, is sound."""
        alike = [each for each in self._jumps if each.point == point and size <= JUMP * each.size]
        is_often = len(alike) >= 2 and points >= MANY_POINTS
        return is_often or any(self._count - each.spectrum <= SOON for each in alike)


def _lone_jumps(change: Floats, usual: float, most: int) -> tuple[dict[int, float], float]:
    """The sizes of up to `most` jumps, which would hide each other, and the sharpest other step."""
    steps, found = np.abs(change[1:] - change[:-1]), {}
    at = int(steps.argmax())
    sharpest = size = float(steps[at])
    for _ in range(most):
        found[at + int(np.abs(change[at : at + 2] - change.mean()).argmax())] = size
        steps[max(at - 1, 0) : at + 2] = 0
        at = int(steps.argmax())
        if size > JUMP * max(steps[at], usual):
            return found, float(steps[at])
        size = float(steps[at])
    return {}, sharpest
