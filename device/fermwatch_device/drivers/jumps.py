"""Damage in spectra that come with no checksum: a changed digit or bit moves one point alone."""

from collections import deque

import numpy as np

from fermwatch_device.samples import Floats

JUMP = 4  # times the sharpest step elsewhere
MIN_POINTS = 32  # among fewer, noise alone can look like a jump
JUMPING = "Single points of its spectra jump about: check the cable"


class JumpCheck:
    def __init__(self) -> None:
        self._last: Floats = np.zeros(0)
        self._jumped: deque[int] = deque(maxlen=4)

    def passes(self, values: Floats) -> bool:
        """Damage strikes anywhere, so a point that jumps again is a hot or noisy pixel."""
        change = values - self._last if len(values) == len(self._last) else values
        point = _lone_jump(change) if len(values) >= MIN_POINTS else None
        if point is not None and point not in self._jumped:
            self._jumped.append(point)
            return False
        self._last = values
        return True


def _lone_jump(change: Floats) -> int | None:
    steps = np.abs(change[1:] - change[:-1])
    at = int(steps.argmax())
    sharpest = steps[at]
    steps[max(at - 1, 0) : at + 2] = 0
    if sharpest <= JUMP * steps.max():
        return None
    return at + int(np.abs(change[at : at + 2] - change.mean()).argmax())
