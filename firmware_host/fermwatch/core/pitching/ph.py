"""The slurry's pH must not have risen, which is a sign of dying cells."""

import math
from collections.abc import Iterator

from fermwatch.config.vessel import Limits
from fermwatch.core.facts.baseline import can_be_baseline, inside_all, lowest_credible, may_be_acid
from fermwatch.core.facts.past import Course, Stay
from fermwatch.core.facts.trace import Exposure, last_recorded, median_level, seconds_between
from fermwatch.core.pitching.evidence import BRIEF, Evidence, Finding
from fermwatch_device.durations import HOUR, MINUTE, spoken

HELD = 5 * MINUTE  # at a level, for it to count as reached
SAME_SAMPLE = 10 * MINUTE  # a pH and a count that are dated this close are of one sample
CONDEMNS = 10 * MINUTE  # past the outer limit, in all
RINSE = 6.5  # no slurry gets this high, however dead: it is water, or caustic
ELSEWHERE = HOUR  # at a pH that is not of slurry, after which the yeast may have been in it too
FURTHER = 0.1  # by which the pH must rise after a count, for the doubt to return


def check_ph(evidence: Evidence) -> Iterator[Finding]:
    findings = [each for stay in evidence.lot.stays for each in _rise(evidence, stay)]
    if evidence.is_active("ph_drift"):
        raised = evidence.alarms["ph_drift"].raised
        fitness = evidence.after_count(evidence.now if raised is None else raised)
        findings.append(Finding(fitness, "ph drift", "pH is drifting"))
    yield from findings
    results = evidence.lot.results("ph")
    limits = evidence.wiring.limits.get("ph")
    if results and limits and not findings and not can_be_baseline(limits, results[-1].value):
        reason = f"pH {results[-1].value:.2f} in the lab is not usual for slurry"
        yield Finding(evidence.after_count(results[-1].at - SAME_SAMPLE), "ph lab", reason)
    if "ph" not in evidence.wiring.sources:
        measured = f"pH {results[-1].value:.2f} in the lab" if results else "pH is not measured"
        yield Finding("fit", "ph measured", measured)
    elif limits:
        yield from _time_elsewhere(evidence, limits)
        yield from _coverage(evidence, limits, quiet=not findings)
    else:
        yield Finding("fit", "ph measured", "pH has no limit")


def _coverage(evidence: Evidence, limits: Limits, quiet: bool) -> Iterator[Finding]:
    """Whether the probe could have seen a rise."""
    stays, value = evidence.lot.stays, evidence.value("ph")
    course = stays[-1].courses["ph"]
    first = next((c for s in stays if (c := s.courses.get("ph")) and c.baseline is not None), None)
    high, learnt = _lowest_high(course), first.entered if first and first.learnt else None
    if lack := evidence.lack_of("ph", "pH"):
        yield lack
    elif value is not None and _is_elsewhere(limits, course, value, quiet):
        yield Finding("unknown", "ph odd", f"pH {value:.2f} is not that of yeast slurry")
    elif course.baseline is None and (limits.rise or limits.rise_high):
        yield Finding("unknown", "no ph", "The pH at the start is not known yet")
    elif first and first.learnt and first.baseline and may_be_acid(limits, first.baseline):
        reason = f"pH began at {first.baseline:.2f}: the probe may be in sanitiser"
        yield Finding("fit" if evidence.count else "test_first", "ph low", reason)
    elif learnt is not None and learnt - evidence.lot.born > evidence.rules.max_gap + HOUR:
        yield Finding(evidence.after_count(learnt), "ph late", "Its pH at the start is not known")
    elif quiet and value is not None and not can_be_baseline(limits, value):
        reason = f"pH is above {limits.baseline_high:g}, which is high for slurry"
        yield Finding("fit" if evidence.count else "test_first", "ph high", reason)
    elif quiet and high < math.inf:
        yield Finding("fit", "ph measured", f"pH is under its limit of {high:.2f}")
    else:
        yield Finding("fit", "ph measured", f"pH is {value:.2f}")


def _is_elsewhere(limits: Limits, course: Course, value: float, quiet: bool) -> bool:
    """Whether the probe is in something other than slurry now."""
    if value < lowest_credible(limits, course.baseline):
        return True
    if can_be_baseline(limits, value):
        return False
    if value >= RINSE:
        return True
    return course.entered is None and (quiet or value < _lowest_high(course))


def _time_elsewhere(evidence: Evidence, limits: Limits) -> Iterator[Finding]:
    """The probe may have been taken out, or a cleaner may have got in."""

    def elsewhere(since: float) -> float:
        return sum(
            seconds
            for stay in evidence.lot.stays
            if (course := stay.courses.get("ph")) and course.entered is not None
            for level, seconds in stay.exposure("ph", max(since, course.entered)).items()
            if level >= RINSE or level < lowest_credible(limits, course.baseline)
        )

    if limits.baseline_high is not None and evidence.against(ELSEWHERE, elsewhere) != "fit":
        reason = f"For {spoken(elsewhere(evidence.lot.born))} its pH was not that of yeast slurry"
        yield Finding("test_first", "ph was odd", reason)


def _rise(evidence: Evidence, stay: Stay) -> Iterator[Finding]:
    """By the limits that were in force where it was stored."""
    if not (course := stay.courses.get("ph")) or (high := _lowest_high(course)) == math.inf:
        return
    outer = course.bounds.get("high_high", math.inf)
    start = max(stay.start, course.excused_until or -math.inf, course.entered or -math.inf)
    lab = max((r.value for r in stay.results if r.quantity == "ph"), default=-math.inf)
    passed = "has been past" if course.baseline is None else "has risen past"
    if lab >= outer:
        yield Finding("do_not_pitch", "ph rise", f"pH {lab:.2f} in the lab, past {outer:.2f}")
    elif seconds_between(_in_slurry(stay, start), outer) >= CONDEMNS:
        yield Finding("do_not_pitch", "ph rise", f"pH {passed} {outer:.2f}")
    elif max(lab, _highest(evidence, stay, start, HELD)) >= high:
        settled = _is_settled(evidence, stay, course, high)
        yield Finding("fit" if settled else "test_first", "ph rise", f"pH {passed} {high:.2f}")


def _is_settled(evidence: Evidence, stay: Stay, course: Course, high: float) -> bool:
    """A count settles the pH that its own sample had, and any before it."""
    if not (count := evidence.count):
        return False
    then = median_level(last_recorded(course.spans, stay.start, count.at, HELD)) or -math.inf
    for result in stay.results:
        if result.quantity == "ph" and result.at <= count.at + SAME_SAMPLE:
            then = max(then, result.value)
    return _highest(evidence, stay, count.at, BRIEF) < (then + FURTHER if then >= high else high)


def _highest(evidence: Evidence, stay: Stay, since: float, held: float) -> float:
    """Of the lab's results, the levels that the probe held for this long, and its present value."""
    found = [r.value for r in stay.results if r.quantity == "ph" and r.at >= since - SAME_SAMPLE]
    found.append(_highest_held(_in_slurry(stay, since), held))
    here = stay is evidence.lot.stays[-1]
    value = evidence.value("ph")
    if here and since <= evidence.now and value is not None and value < RINSE:
        found.append(value)
    return max(found)


def _in_slurry(stay: Stay, since: float) -> Exposure:
    return {level: time for level, time in stay.exposure("ph", since).items() if level < RINSE}


def _highest_held(found: Exposure, seconds: float) -> float:
    for level in sorted(found, reverse=True):
        seconds -= found[level]
        if seconds <= 0:
            return level
    return -math.inf


def _lowest_high(course: Course) -> float:
    return inside_all(course.bounds)[1]
