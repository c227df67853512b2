"""The temperature scale in which a user reads and enters values. Nodes know only °C."""

import re
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from fermwatch.contract.messages import Alarm, Event, Loop, Verdict
from fermwatch.contract.units import TEMPERATURE

Worded = TypeVar("Worded", Alarm, Event, Loop, Verdict)
FAHRENHEIT = TEMPERATURE["f"]
_NUMBER = r"[-−]?\d+(?:\.\d+)?"
# Nodes write a temperature in °C, a difference of two in K, and a user's words in quotes.
_IN_TEXT = re.compile(rf'"[^"]*"|(?<![\w.])(?:({_NUMBER}) to )?({_NUMBER}) (°C|K)\b')


@dataclass(frozen=True)
class Scale:
    fahrenheit: bool = False

    def unit(self, unit: str) -> str:
        return "°F" if self._converts(unit) else unit

    def value(self, value: float, unit: str) -> float:
        return FAHRENHEIT.from_usual(value) if self._converts(unit) else value

    def difference(self, value: float, unit: str) -> float:
        return value / FAHRENHEIT.step if self._converts(unit) else value

    def entered(self, value: float, unit: str) -> float:
        """The reverse of `value`."""
        return round(FAHRENHEIT.to_usual(value), 6) if self._converts(unit) else value

    def text(self, text: str) -> str:
        """For what a node has worded. Users' own text is left as they wrote it."""
        return _IN_TEXT.sub(self._converted, text) if self.fahrenheit else text

    def reworded(self, message: Worded) -> Worded:
        """The message, with `text` applied to the node's own words in it."""
        if isinstance(message, Verdict):
            return replace(message, reasons=self.text(message.reasons))
        if isinstance(message, Loop):
            return replace(message, reason=message.reason and self.text(message.reason))
        if isinstance(message, Event) and message.kind == "note":
            return message
        return replace(message, message=self.text(message.message))

    def _converts(self, unit: str) -> bool:
        return self.fahrenheit and unit == "°C"

    def _converted(self, found: re.Match[str]) -> str:
        if found[3] is None:
            return found[0]
        convert = self.value if found[3] == "°C" else self.difference

        def spelt(number: str) -> str:
            """With no fewer decimals, so that a value and its limit stay apart."""
            decimals = max(len(number.partition(".")[2]), 1)
            return f"{round(convert(float(number.replace('−', '-')), '°C'), decimals):g}"

        return " to ".join(spelt(number) for number in found.group(1, 2) if number) + " °F"


CELSIUS = Scale()
