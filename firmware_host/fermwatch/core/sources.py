"""What gives a quantity: an instrument, a model or a formula."""

from dataclasses import dataclass

from fermwatch.contract.quantities import (
    conversion,
    unit_inside,
)
from fermwatch.contract.units import Conversion
from fermwatch.core.expressions.formula import Formula
from fermwatch.core.model import Predictor


@dataclass(frozen=True)
class Source:
    name: str  # an instrument's label, or a model's name and hash
    unit: str  # after `conversion`
    conversion: Conversion | None = None
    instrument: str | None = None  # the one that it rests on directly
    model: Predictor | None = None
    needs: frozenset[str] = frozenset()  # the quantities that it is worked out from
    formula: Formula | None = None
    shadow_of: str | None = None  # for a candidate's output: the live quantity


def unit_and_conversion(quantity: str, unit: str) -> tuple[str, Conversion | None]:
    return unit_inside(quantity, unit), conversion(quantity, unit)


def there_is(sources: dict[str, Source]) -> str:
    return f"this vessel has only {', '.join(sources)}" if sources else "this vessel has no values"
