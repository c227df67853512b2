"""Notices a reading that has frozen, judged by the sensor's own past.

A reading may stay the same for days if the sensor's step is larger than its noise and the vessel
is steady. So it counts as frozen only if the sensor was noisy or cycling until then.
"""

from collections.abc import Collection

from msgspec import Struct

from fermwatch_device.durations import HOUR, MINUTE

MIN_REPEATS = 20  # of the same value, however slowly the sensor is read
MAX_INTERVAL = 30 * MINUTE  # of a gap between readings, only this much counts as rest
TELLING_REST = 25 * MINUTE  # a sensor that stood still for this long, and moved on, can do so
STEP_RECOVERY = 1.05  # at each change, so that one oddly small change is soon forgotten

# Noise does not stop. A change is uneven if it is at least two steps larger or smaller than the
# one before. A ramp's changes are even, and so is a flicker between two values.
NOISY_PATIENCE = 2 * HOUR
UNEVEN_STEPS = 1.5
NOISY_SHARE = 0.25  # of recent changes; noise of 1.5 steps gives about this many uneven ones
RECENT_CHANGES = 100.0  # so about thirty uneven changes are needed at first
LAST_TWITCH = 3 * HOUR  # after its noise has stopped, for which a dying sensor may still move

# A cycle may stop for good reasons, but a vessel then seldom stays within one step for long.
CYCLING_PATIENCE = 12 * HOUR
SWING_STEPS = 3.5  # how far the reading must come back for that to count as a turn
MIN_TURNS = 12
MAX_BETWEEN_TURNS = 3 * HOUR


class FrozenState(Struct):
    value: float | None = None
    last: float = 0.0  # the time of the last reading
    since: float = 0.0  # the time of the last change
    repeats: int = 0  # readings since then
    rest: float = 0.0  # seconds since then, without the gaps
    step: float = 0.0  # the smallest recent change
    change: float = 0.0  # the size of the last one
    uneven_share: float = 0.0
    rising: bool = True
    extreme: float = 0.0  # the furthest value since the last turn
    turned: float = 0.0  # the time of that turn
    turns: int = 0  # in a row, with no long wait between them
    noise_ended: float | None = None  # when it last went from noise into a telling rest


def frozen_for(state: FrozenState, t: float, value: float) -> float | None:
    """Take in a reading at steady time `t`. Gives the seconds for which it has been frozen."""
    if value == state.value:
        state.repeats += 1
        state.rest += min(max(t - state.last, 0.0), MAX_INTERVAL)
        state.last = t
        return max(t - state.since, state.rest) if _is_frozen(state) else None

    if state.value is None:
        state.extreme = value
    else:
        if state.rest >= TELLING_REST and not _is_frozen(state):
            if state.uneven_share >= NOISY_SHARE:
                state.noise_ended = state.since
            state.uneven_share, state.turns = 0.0, 0
        _learn_noise(state, abs(value - state.value))
        _learn_cycle(state, t, value)
    state.value, state.last, state.since = value, t, t
    state.repeats, state.rest = 0, 0.0
    return None


def all_frozen_for(states: Collection[FrozenState], t: float) -> float | None:
    """For an instrument with a frozen reading: the seconds since any of its readings changed.

    None if one has changed lately, which shows that the instrument as a whole still works.
    """
    rest = min(state.rest for state in states)
    return t - max(state.since for state in states) if rest >= NOISY_PATIENCE else None


def _is_frozen(state: FrozenState) -> bool:
    if state.rest < NOISY_PATIENCE or state.repeats < MIN_REPEATS:
        return False
    if state.uneven_share >= NOISY_SHARE:
        return True
    was_cycling = state.turns >= MIN_TURNS and state.since - state.turned <= MAX_BETWEEN_TURNS
    was_noisy = state.noise_ended is not None and state.since - state.noise_ended <= LAST_TWITCH
    return (was_cycling or was_noisy) and state.rest >= CYCLING_PATIENCE


def _learn_noise(state: FrozenState, change: float) -> None:
    recovered = state.step * STEP_RECOVERY
    state.step = recovered if 0 < recovered < change else change
    uneven = 1.0 if abs(change - state.change) > UNEVEN_STEPS * state.step else 0.0
    state.uneven_share += (uneven - state.uneven_share) / RECENT_CHANGES
    state.change = change


def _learn_cycle(state: FrozenState, t: float, value: float) -> None:
    back = state.extreme - value if state.rising else value - state.extreme
    if back < 0:
        state.extreme = value
    elif back > SWING_STEPS * state.step:
        state.turns = state.turns + 1 if t - state.turned <= MAX_BETWEEN_TURNS else 1
        state.rising, state.extreme, state.turned = not state.rising, value, t
