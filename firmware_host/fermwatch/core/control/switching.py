"""Holds a temperature with outputs that are on or off, by switching ahead of the vessel's lag."""

from typing import NamedTuple

from fermwatch.core.control.response import Response
from fermwatch_device.durations import HOUR

FIRST_BAND = 0.05  # K to each side, while it knows nothing of an output and acts as a thermostat
CYCLE = 2.5  # lags in the shortest cycle. Quicker switching would add wear, and gain little
PULSE = 0.15  # lags in the shortest pulse
CHANGEOVER = 0.05  # K that the value must be past its usual swing before the other output starts
PATIENCE = 1.0  # hours in which the drift may do an output's work for it
FURTHEST = 1.0  # K past the set point, beyond which no prediction keeps an output on
LEAST_DUTY, MOST_DUTY = 0.01, 0.9  # the share of time that is reckoned with for an output
TRIM_TIME = 3.0  # cycles over which a lasting error is taken out


class Switch(NamedTuple):
    sign: int  # +1 if it warms, -1 if it cools
    min_on: float  # seconds
    min_off: float


class Switching:
    def __init__(self, switches: list[Switch], response: Response, band: float) -> None:
        self._switches, self._response, self._least_band = switches, response, band
        self._last: int | None = None  # the output that ran last
        self._trim = 0.0

    def choose(
        self, value: float, set_point: float, running: int | None, seconds: float
    ) -> int | None:
        """The output that should be on, if any. `seconds` have passed since the last call."""
        if running is not None:
            self._last = running
        self._update_trim(value - set_point, seconds)
        for output, switch in enumerate(self._switches):
            if running not in (None, output) or switch.sign * (value - set_point) > FURTHEST:
                continue
            if self._response.gain(output) is None:
                short = switch.sign * (set_point - value)
            else:
                short = switch.sign * (set_point - self._trim - self._response.heading_for(output))
            if short > (self._stop_at(output) if running == output else self._start_at(output)):
                return output
        return None

    def net_rate(self, output: int) -> float | None:
        """K/h by which this output should move the temperature against the drift, if known."""
        if (gain := self._response.gain(output)) is None:
            return None
        return max(gain - max(self._load(output), 0.0), (1 - MOST_DUTY) * gain)

    def _load(self, output: int) -> float:
        """K/h of drift that this output has to work against. Negative if the drift helps it."""
        return -self._switches[output].sign * self._response.drift

    def _cycle(self, output: int, gain: float) -> tuple[float, float]:
        """The swing in K and the hours of the shortest cycle that is allowed."""
        switch = self._switches[output]
        duty = min(max(self._load(output) / gain, LEAST_DUTY), MOST_DUTY)
        lag = self._response.lags[output]
        hours = max(
            max(switch.min_on / HOUR, PULSE * lag) / duty,
            switch.min_off / HOUR / (1 - duty),
            CYCLE * lag,
        )
        return gain * duty * (1 - duty) * hours, hours

    def _band(self, output: int) -> float:
        gain = self._response.gain(output)
        return max(
            FIRST_BAND if gain is None else self._cycle(output, gain)[0] / 2, self._least_band
        )

    def _start_at(self, output: int) -> float:
        band = self._band(output)
        if self._last not in (None, output):
            band = max(band, self._band(self._last)) + CHANGEOVER
        return band + PATIENCE * max(-self._load(output), 0.0)

    def _stop_at(self, output: int) -> float:
        return -self._band(output) if self._load(output) > 0 else 0.0

    def _update_trim(self, error: float, seconds: float) -> None:
        """Takes out what the model leaves. An error beyond the usual swing is not of that kind."""
        if self._last is None or (gain := self._response.gain(self._last)) is None:
            return
        swing, hours = self._cycle(self._last, gain)
        if abs(error) < swing + self._response.noise:
            trim = self._trim + error * seconds / HOUR / (TRIM_TIME * hours)
            self._trim = min(max(trim, -swing / 2), swing / 2)
