"""Whether stored yeast is fit to pitch. Each check must find it so, from evidence that is there."""

from collections.abc import Iterable
from typing import NamedTuple

from fermwatch.contract.messages import Fitness
from fermwatch.core.pitching.age import check_age
from fermwatch.core.pitching.dead_cells import check_dead_cells
from fermwatch.core.pitching.evidence import Evidence, Finding
from fermwatch.core.pitching.other_limits import check_other_limits
from fermwatch.core.pitching.ph import check_ph
from fermwatch.core.pitching.temperature import check_temperature

CHECKS = (check_age, check_temperature, check_ph, check_dead_cells, check_other_limits)
WORST_FIRST: tuple[Fitness, ...] = ("do_not_pitch", "test_first", "unknown", "fit")


class Judgement(NamedTuple):
    fitness: Fitness
    findings: list[Finding]  # all that speak against pitching or, if none does, those for it

    @property
    def reasons(self) -> str:
        return "; ".join(finding.reason for finding in self.findings)


def judge(lots: Iterable[Evidence], more: Iterable[Finding] = ()) -> Judgement:
    """The worst finding decides. After a top-up, that is the worst of any lot."""
    found = _by_part([[finding for check in CHECKS for finding in check(lot)] for lot in lots])
    found = sorted([*found, *more], key=lambda finding: WORST_FIRST.index(finding.fitness))
    fitness = found[0].fitness
    if fitness != "fit":
        found = [finding for finding in found if finding.fitness != "fit"]
    return Judgement(fitness, list({finding.reason: finding for finding in found}.values()))


def _by_part(parts: list[list[Finding]]) -> list[Finding]:
    """What does not hold for the whole of a mixture names its part, in order of arrival."""
    return [
        finding
        if all(finding in other for other in parts)
        else finding._replace(reason=f"{finding.reason} (part {number} of {len(parts)})")
        for number, part in enumerate(parts, 1)
        for finding in part
    ]
