"""The yeast must be cold now, and on record as having been kept so."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from fermwatch.config.vessel import Limits
from fermwatch.core.facts.past import Lot
from fermwatch.core.facts.trace import seconds_between
from fermwatch.core.pitching.evidence import BRIEF, Evidence, Finding
from fermwatch_device.durations import DAY, HOUR, MINUTE, spoken

FREEZING = -1.0  # °C: slurry that holds some alcohol begins to freeze a little below this
HOT = 25.0  # °C, unless the limits give `cool_down_from`
LETHAL = 40.0  # °C: brewing yeast stops growing here, and soon dies
HARMFUL = 5 * MINUTE  # of freezing or lethal heat
TOO_COLD = HOUR  # below the low limit
NOTABLE_GAP = 5 * MINUTE
_T = "temperature"


def check_temperature(evidence: Evidence) -> Iterator[Finding]:
    limits = evidence.wiring.settings.limits.get(_T, Limits())
    yield from _extremes(evidence, limits)
    yield from _lab_results(evidence, limits)
    if limits.high is None:
        yield Finding("unknown", "not watched", "The temperature is not watched")
        return
    yield from _at_present(evidence, limits, limits.high)
    yield from _warmth(evidence, limits.high)
    if limits.low is not None:
        yield from _cold(evidence, limits.low)
    yield from _gaps(evidence, limits.high)
    yield from _unvaried(evidence)


def degree_hours(lot: Lot | Evidence, high: float, since: float) -> float:
    """Above the limit, but for a cool-down that kept to its course."""
    counted = lot.exposure(_T, since, excused=False)
    return sum(max(level - high, 0.0) * seconds for level, seconds in counted.items()) / HOUR


def _freezing(limits: Limits) -> float | None:
    """None where the user's own limits say that the yeast is meant to be frozen."""
    if limits.low_low is not None:
        return min(limits.low_low, FREEZING)
    meant = any(limit is not None and limit <= FREEZING for limit in (limits.low, limits.high))
    return None if meant else FREEZING


def _at_present(evidence: Evidence, limits: Limits, high: float) -> Iterator[Finding]:
    if lack := evidence.lack_of(_T, _T):
        yield lack
    value, low = evidence.value(_T), limits.low
    lately = evidence.exposure(_T, evidence.now - limits.delay)
    if value is not None and value > high:
        yield Finding("test_first", "warm now", f"It is above {high:g} °C")
    elif value is not None and low is not None and value < low:
        yield Finding("test_first", "cold now", f"It is below {low:g} °C")
    elif value is not None and (freezing := _freezing(limits)) is not None and value <= freezing:
        yield Finding("test_first", "cold now", f"It is at or below {freezing:g} °C")
    elif any(level > high for level in lately):
        yield Finding("test_first", "just warm", f"It has only just been above {high:g} °C")
    elif any(map(evidence.is_active, ("temperature_high", "temperature_low"))):
        yield Finding("test_first", "alarm", "A temperature alarm has not ended")


def _extremes(evidence: Evidence, limits: Limits) -> Iterator[Finding]:
    """No cool-down excuses these."""
    lot, freezing = evidence.lot, _freezing(limits)

    def frozen(since: float) -> float:
        if freezing is None:
            return 0.0
        return seconds_between(evidence.exposure(_T, since), high=freezing)

    def above(level: float, since: float) -> float:
        return seconds_between(evidence.exposure(_T, since), low=level)

    if (seconds := frozen(lot.born)) > BRIEF:
        fitness = "do_not_pitch" if seconds >= HARMFUL else evidence.against(BRIEF, frozen)
        reason = f"{spoken(seconds)} at or below {freezing:g} °C, where it may freeze"
        yield Finding(fitness, "frozen", reason)
    hot = HOT if limits.cool_down_from is None else limits.cool_down_from
    if (seconds := above(LETHAL, lot.born)) >= HARMFUL:
        yield Finding("do_not_pitch", "hot", f"{spoken(seconds)} at or above {LETHAL:g} °C")
    elif (seconds := above(hot, lot.born)) > BRIEF:
        fitness = evidence.against(BRIEF, partial(above, hot))
        yield Finding(fitness, "hot", f"{spoken(seconds)} at or above {hot:g} °C")


def _warmth(evidence: Evidence, high: float) -> Iterator[Finding]:
    lot, rules, limit = evidence.lot, evidence.rules, f"{high:g} °C"
    whole, counted = evidence.exposure(_T, lot.born), evidence.exposure(_T, lot.born, excused=False)
    excused = {t: s - counted.get(t, 0.0) for t, s in whole.items() if t > high}
    excused = {level: seconds for level, seconds in excused.items() if seconds >= 1}
    if excused:
        lasted = spoken(sum(excused.values()))
        if _unseen_warmth(evidence, high, lot.born):
            lasted = f"at least {lasted}"
        yield Finding("fit", "cool-down", f"Its cool-down from {max(excused):g} °C took {lasted}")
    if warmth := degree_hours(evidence, high, lot.born):
        amount = f"{round(warmth, 1):g}" if warmth >= 0.05 else "Under 0.1"
        reason = f"{amount} degree-hours above {limit}"
        if excused:
            reason += ", besides its cool-down"
        fitness = evidence.against(rules.test_degree_hours, partial(degree_hours, evidence, high))
        yield Finding(
            "do_not_pitch" if warmth >= rules.max_degree_hours else fitness, "warm", reason
        )
    elif any(result.value > high for result in lot.results(_T)):
        yield Finding("fit", "kept", f"The probe has shown no time above {limit} that counts")
    elif excused:
        yield Finding("fit", "kept", f"Otherwise at or below {limit} whenever it was measured")
    elif _unrecorded(evidence, lot.born) > NOTABLE_GAP:
        yield Finding("fit", "kept", f"At or below {limit} whenever it was measured")
    else:
        yield Finding("fit", "kept", f"Kept at or below {limit}")


def _cold(evidence: Evidence, low: float) -> Iterator[Finding]:
    def below(since: float) -> float:
        found = evidence.exposure(_T, since)
        return sum(seconds for level, seconds in found.items() if level < low)

    if (seconds := below(evidence.lot.born)) > BRIEF:
        yield Finding(
            evidence.against(TOO_COLD, below), "cold", f"{spoken(seconds)} below {low:g} °C"
        )


def _gaps(evidence: Evidence, high: float) -> Iterator[Finding]:
    rules, seconds = evidence.rules, _unrecorded(evidence, evidence.lot.born)
    if seconds <= min(NOTABLE_GAP, rules.max_gap):
        return

    def worst_warmth(since: float) -> float:
        unseen = _unseen_warmth(evidence, high, since)
        return unseen + degree_hours(evidence, high, since) if unseen else 0.0

    reason = f"No temperature record for {spoken(seconds)}"
    if evidence.against(rules.test_degree_hours, worst_warmth) == "test_first":
        yield Finding("test_first", "warm gap", f"{reason}, when it may have been warm")
    else:
        fitness = evidence.against(rules.max_gap, partial(_unrecorded, evidence))
        yield Finding(fitness, "gap", reason)


def _unvaried(evidence: Evidence) -> Iterator[Finding]:
    """A coarse thermometer in a steady tank cannot be told from one that has stopped."""
    since = evidence.now - DAY
    if evidence.lot.born > since or any(each.at > since for each in evidence.lot.results(_T)):
        return
    found = evidence.exposure(_T, since)
    if len(found) == 1 and sum(found.values()) >= DAY / 2:
        shown = f"has shown only {min(found):g} °C"
        reason = f"In the last day the thermometer {shown}, so check it by hand"
        yield Finding("fit", "unvaried", reason)


def _unseen_warmth(evidence: Evidence, high: float, since: float) -> float:
    """In degree-hours, if each gap in the record was as warm as the warmer of its edges."""
    if _unrecorded(evidence, since) <= NOTABLE_GAP:
        return 0.0
    total = 0.0
    for stay in (stay for stay in evidence.lot.stays if _T in stay.courses):
        for before, after in pairwise(stay.courses[_T].spans):
            gap = after.start - max(before.end, since)
            if gap > BRIEF and before.end > stay.start:
                total += gap * max(max(*before.seconds, *after.seconds) - high, 0.0)
    return total / HOUR


def _unrecorded(evidence: Evidence, since: float) -> float:
    recorded = sum(evidence.exposure(_T, since).values())
    return evidence.now - max(since, evidence.lot.born) - recorded


def _lab_results(evidence: Evidence, limits: Limits) -> Iterator[Finding]:
    """From a thermometer held in the yeast, which may be warmer than the probe."""
    freezing = _freezing(limits)
    for stay in evidence.lot.stays:
        course = stay.courses.get(_T)
        for result in (each for each in stay.results if each.quantity == _T):
            value, reason = result.value, f"{result.value:g} °C was measured by hand"
            excused = course is not None and course.excuses(result)
            warm = limits.high is not None and value > limits.high and not excused
            if value >= LETHAL or (freezing is not None and value <= freezing):
                yield Finding("do_not_pitch", result.id, reason)
            elif warm or value >= HOT or (limits.low is not None and value < limits.low):
                yield Finding(evidence.after_count(result.at), result.id, reason)
