"""Guides a user through calibrating an EZO circuit."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import typer

from fermwatch.spelling import typed_number
from fermwatch_device.drivers.ezo_calibration import WALKED_AWAY, point_name
from fermwatch_device.durations import MINUTE, spoken
from fermwatch_device.errors import InputError

Ask = Callable[[str, dict[str, Any]], dict[str, Any]]
"""Has the driver take one step. Raises InputError if it cannot."""

STEADY = {"pH": 0.02, "RTD": 0.1}  # the most that a settled reading moves, in pH or K
GIVE_UP = 10 * MINUTE
_READS = 10  # in a settling time
_NEW_SLOPE, _NEW_OFFSET = (95, 105), 5  # % of the ideal, and mV: what Atlas expects of a new probe


def buffer_order(text: str) -> list[float]:
    """The midpoint first, since it erases the other points."""
    try:
        values = [float(part) for part in text.split(",")]
        named = {point_name(value): value for value in values}
    except ValueError:
        raise InputError(f"{text!r} is no list of pH values, such as 7,4,10", "--buffers") from None
    if "mid" not in named or len(named) < len(values):
        cause = "give one buffer between pH 6 and 8, and at most one below and one above"
        raise InputError(cause, "--buffers")
    return [named[name] for name in ("mid", "low", "high") if name in named]


@dataclass
class Guide:
    ask: Ask
    settle: float  # seconds
    buffers: Sequence[float]
    temperature: float | None  # of the buffers

    def run(self, clear: bool = False) -> None:
        kind = self.ask("begin", {})["kind"]
        print("The probe gives no values until you have put it back.")
        try:
            if clear:
                self.ask("clear", {})
            if kind == "pH":
                self._ph()
            else:
                _until_done(self._bath)
        finally:
            self._finish()

    def _ph(self) -> None:
        # The vessel's thermometer says nothing about a beaker on the bench.
        celsius = self.temperature
        if celsius is None:
            celsius = _ask_celsius("The buffers' temperature in °C", "25", (0, 100))
        args = {"temperature": celsius}
        for buffer in self.buffers:
            result = _until_done(partial(self._buffer, buffer, args))
        print(*verdict(result, {point_name(buffer) for buffer in self.buffers}), sep="\n")

    def _buffer(self, ph: float, args: dict[str, Any]) -> dict[str, Any]:
        _wait_for(f"Rinse the probe and stand it in the pH {ph:g} buffer.")
        self._settled("pH", args)
        result = self.ask("point", args | {"value": ph})
        print(f"Calibrated at pH {ph:g}.")
        return result

    def _bath(self) -> dict[str, Any]:
        _wait_for("Stand the probe in a stirred bath, beside a thermometer that you trust.")
        self._settled("RTD", {})
        true = _ask_celsius("What that thermometer reads, in °C", None, (-126, 1254))
        before = self.ask("read", {})["value"]
        result = self.ask("point", {"value": true})
        print(f"Calibrated at {true:g} °C. The offset was {before - true:+.2f} K.")
        return result

    def _settled(self, kind: str, args: dict[str, Any]) -> None:
        readings: list[float] = []
        deadline = time.monotonic() + GIVE_UP + self.settle
        while time.monotonic() < deadline:
            started = time.monotonic()
            readings = [*readings[-_READS:], self.ask("read", args)["value"]]
            if sys.stdout.isatty():
                print(f"\r  {readings[-1]:8.3f}, settling", end="", flush=True)
            if len(readings) > _READS and max(readings) - min(readings) <= STEADY[kind]:
                print(f"\r  {readings[-1]:8.3f}, steady  ")
                return
            time.sleep(max(started + self.settle / _READS - time.monotonic(), 0))
        raise InputError(f"The reading has not settled in {spoken(GIVE_UP)}: clean the probe")

    def _finish(self) -> None:
        """A probe that may still be in a buffer must not pass for the vessel's."""
        try:
            _wait_for("\nPut the probe back in its vessel.")
        except typer.Abort:
            print(
                f"\nThe daemon will wait {spoken(WALKED_AWAY)} before it uses the probe again. "
                "Once the probe is back, run `fermwatch calibrate --done`."
            )
            raise
        end_calibration(self.ask)


def end_calibration(ask: Ask) -> None:
    ask("end", {})
    print("Measuring again.")


def verdict(result: dict[str, Any], points: set[str]) -> list[str]:
    sides = {"low": "acid", "high": "base"}
    slopes = {sides[point]: result[f"{sides[point]}_slope"] for point in sides if point in points}
    slopes = {side: slope for side, slope in slopes.items() if slope is not None}
    lines = [f"Slope on the {side} side: {slope:g} %" for side, slope in slopes.items()]
    if (offset := result["offset_mv"]) is not None:
        lines.append(f"Offset: {offset:g} mV")
    least, most = _NEW_SLOPE
    if abs(offset or 0) > _NEW_OFFSET or any(not least <= one <= most for one in slopes.values()):
        lines.append(
            f"A new probe has slopes near 100 % and an offset within {_NEW_OFFSET} mV. "
            "Clean this one and use fresh buffers; if it stays so, plan to replace it."
        )
    return lines


def _ask_celsius(question: str, default: str | None, span: tuple[float, float]) -> float:
    while True:
        with suppress(InputError):
            value = typed_number(typer.prompt(question, default))
            if value is not None and span[0] <= value <= span[1]:
                return value
        print(f"Give a number from {span[0]} to {span[1]}.")


def _wait_for(task: str) -> None:
    typer.prompt(f"{task} Then press Enter", "", show_default=False, prompt_suffix=".")


def _until_done(step: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    while True:
        try:
            return step()
        except InputError as error:
            print(f"{error.cause}. Try again, or stop with Ctrl-C.")
