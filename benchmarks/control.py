"""Holds simulated vessels, against a thermostat and against simple-pid. Then their glycol fails."""

import logging
import math
import tempfile
from itertools import pairwise
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from simple_pid import PID

from fermwatch.contract.commands import SetPoint
from fermwatch_device.durations import HOUR, MINUTE
from rig.outputs import ControlRig
from rig.thermal import KINDS, STEP, WELL, ThermalVessel, config_of, hold

HOURS, SETTLING = 72, 6  # the first hours are left out for all: each starts 0.5 K too warm
SEEDS = range(6)
SIGNS = {"down": -1, "up": 1}


def score(vessel, steps):
    """The RMS error of the true temperature, and the starts."""
    steps = steps[round(SETTLING * HOUR / STEP) :]
    errors = np.array([temperature for temperature, _ in steps]) - vessel.set_point
    starts = sum(now is not None and now != before for (_, before), (_, now) in pairwise(steps))
    return math.sqrt(np.mean(errors**2)), starts


def rival(vessel, wish):
    """`wish(value, running)` names the output that it wants. The minimum times are Fermwatch's."""
    running, changed, steps = None, dict.fromkeys(SIGNS, -math.inf), []
    for _ in range(round(HOURS * HOUR / STEP)):
        vessel.advance(running)
        steps.append((vessel.temperature, running))
        wanted, t = wish(vessel.probe(), running), vessel.t
        if running and wanted != running and t - changed[running] >= vessel.min_on:
            running, changed[running] = None, t
        elif wanted and not running:
            waits = dict.fromkeys(SIGNS, vessel.pause) | {wanted: vessel.min_off}
            if all(t - changed[name] >= wait for name, wait in waits.items()):
                running, changed[wanted] = wanted, t
    return score(vessel, steps)


def thermostat(vessel, on, off):
    """It starts `on` K short of the set point, and stops `off` K past it."""

    def wish(value, running):
        for name in ("down", "up") if vessel.has_heater else ("down",):
            short = SIGNS[name] * (vessel.set_point - value)
            if running in (None, name) and short > (-off if running else on):
                return name
        return None

    return rival(vessel, wish)


def step_test(kind, seed, name):
    """The steepest rate in K/s, and the delay, of a noise-free step response."""
    stepped, left = ThermalVessel(kind, seed), ThermalVessel(kind, seed)
    response = []
    for _ in range(round(3 * HOUR / STEP)):
        stepped.advance(name), left.advance(None)
        response.append(abs(stepped.state[WELL] - left.state[WELL]))
    slopes = np.diff(response) / STEP
    at = int(slopes.argmax())
    return slopes[at], (at + 1) * STEP - response[at] / slopes[at]


def pid(kind, seed, window):
    """PI by Skogestad's SIMC rule (2003) for an integrator with a delay, in on and off times.

    What is too short to switch is carried over to the next window, so that none is lost.
    """
    vessel = ThermalVessel(kind, seed)
    rate, delay = step_test(kind, seed, "down")
    up_share = rate / step_test(kind, seed, "up")[0] if vessel.has_heater else 0
    delay += window / 2
    gain, most = 1 / (2 * rate * delay), 1 / up_share if up_share else 0
    control = PID(gain, gain / (8 * delay), 0, vessel.set_point, None, (-1, most))
    owed, plan, demands = 0.0, (None, 0), []

    def wish(value, _running):
        nonlocal owed, plan
        demands.append(control(value, dt=STEP))
        if vessel.t % window == 0:
            owed += np.mean(demands) * window
            demands.clear()
            name, share = ("up", up_share) if owed > 0 else ("down", 1)
            seconds = min(abs(owed) * share // STEP * STEP, window)
            if seconds < vessel.min_on:
                seconds = 0
            elif window - seconds < vessel.min_off:
                seconds = window
            owed -= SIGNS[name] * seconds / share if seconds else 0
            plan = name, vessel.t + seconds
        return plan[0] if vessel.t < plan[1] else None

    return rival(vessel, wish)


def main():
    logging.disable(logging.WARNING)
    folder = Path((scratch := tempfile.TemporaryDirectory()).name)
    for kind in KINDS:
        rows, warnings, false_alarms = [], [], 0
        for seed in SEEDS:
            vessel = ThermalVessel(kind, seed)
            rig = ControlRig(folder, config_of(vessel), STEP)
            error, starts = score(vessel, hold(rig, vessel, HOURS))
            bands = [(b, b) for b in (0, 0.02, 0.05, 0.1)] + [(b, 0) for b in (0.03, 0.1, 0.25)]
            tried = [thermostat(ThermalVessel(kind, seed), *band) for band in bands]
            busier = [each for each in tried if each[1] >= starts]
            best = min(busier) if busier else max(tried, key=lambda each: each[1])
            usual = thermostat(ThermalVessel(kind, seed), 0.5, 0)
            tuned = min(pid(kind, seed, minutes * MINUTE) for minutes in (10, 20, 40))
            rows.append((error, error / best[0], starts / best[1], error / tuned[0]))
            rows[-1] += (starts / tuned[1], error / usual[0], starts / usual[1])
            print(f"{kind} {seed}: {' '.join(f'{each:.3f}' for each in rows[-1])}, {starts} starts")

            for change in (3, -8) if kind != "brink" else (1, -2):  # a rest, and then a crash
                rig.obey(SetPoint(quantity="temperature", value=max(vessel.set_point + change, 0)))
                hold(rig, vessel, 24)
            false_alarms += len(rig.raised)
            vessel = ThermalVessel(kind, seed)
            rig = ControlRig(folder, config_of(vessel), STEP)
            hold(rig, vessel, 36)
            vessel.glycol_flows = False
            while not rig.raised and rig.t < 60 * HOUR:
                hold(rig, vessel, 1 / 60)
            warnings.append((rig.t / MINUTE - 36 * 60, vessel.temperature - vessel.set_point))
        names = ("RMS K", "of thermostat", "starts", "of PID", "starts", "of 0.5 K band", "starts")
        for name, column in zip(names, zip(*rows, strict=True), strict=True):
            print(
                f"  {name}: {geometric_mean(column):.3f} ({min(column):.3f} to {max(column):.3f})"
            )
        minutes, warmer = (median(column) for column in zip(*warnings, strict=True))
        print(f"  lost cooling: alarm after {minutes:.0f} min, at +{warmer:.2f} K (medians)")
        print(f"  the warmest at its alarm: +{max(warmer for _, warmer in warnings):.2f} K")
        print(f"  {sum(m < 24 * 60 for m, _ in warnings)} found; {false_alarms} false alarms")
    scratch.cleanup()


if __name__ == "__main__":
    main()
