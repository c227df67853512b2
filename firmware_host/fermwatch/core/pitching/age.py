"""The yeast must be young enough, and of a generation that is allowed."""

from collections.abc import Iterator

from fermwatch.core.pitching.evidence import Evidence, Finding
from fermwatch_device.durations import spoken_age

UNKNOWN_AGE = {
    "undated": "No batch was started, so the yeast's age is unknown",
    "pending": "The node was off, and until its clock is set the yeast's age is unknown",
    "lost": "The node was off for an unknown time: enter the batch's start again",
}


def check_age(evidence: Evidence) -> Iterator[Finding]:
    lot, rules = evidence.lot, evidence.rules
    age = evidence.now - lot.born
    stored = f"Stored for {spoken_age(age)}"
    if age >= rules.max_age:
        yield Finding("do_not_pitch", "age", stored if lot.age == "known" else f"{stored} or more")
    elif lot.age != "known":
        yield Finding("unknown", f"age {lot.age}", UNKNOWN_AGE[lot.age])
    elif age >= rules.test_age and not evidence.count:
        yield Finding("test_first", "age", stored)
    else:
        yield Finding("fit", "age", stored)
    for doubt in lot.doubts:
        yield Finding(evidence.after_count(doubt.at), doubt.reason, doubt.reason)
    yield from _generation(evidence.generation, rules.max_generation)


def _generation(generation: int | None, most: int | None) -> Iterator[Finding]:
    if most is None:
        return
    if generation is None:
        yield Finding("unknown", "generation", "Its generation was not entered")
    elif generation > most:
        yield Finding(
            "do_not_pitch", "generation", f"Generation {generation}, past the limit of {most}"
        )
    else:
        yield Finding("fit", "generation", f"Generation {generation}")
