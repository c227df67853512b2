"""Profiles and gravity, on simulated fermentations."""

import math

import numpy as np
import pytest

from fermwatch.config.loading import load_config
from fermwatch.contract.commands import EndBatch, StartBatch
from fermwatch.contract.messages import Alarm, Event, Fermentation, ProfileStep
from fermwatch.core.profiles.monitor import ProfileMonitor
from fermwatch.daemon.setup import load_wiring
from fermwatch_device.durations import DAY, HOUR
from fermwatch_device.errors import InputError
from fermwatch_device.samples import Reading
from rig.commands import fermwatch
from rig.core import Tank
from rig.machine import Machine
from rig.worts import ferment, forecasts

PROBES = """instruments = [
  { driver = "ezo-rtd", port = "a", every = "10m" },
  { driver = "modbus", name = "tilt", port = "b", every = "10m", registers.gravity = \
{ address = 0, type = "int16", unit = "°P" } },
]
"""
LAGER = """profiles = ["lager"]
drift.temperature = true
limits.temperature = { delay = "20m", high_high = 25 }
[[profiles.lager]]
name = "primary"
set_points.temperature = 10
limits.temperature = { low = 8, high = 12 }
until = "attenuation >= 55"
[[profiles.lager]]
name = "rest"
set_points.temperature = "60.8 °F"
ramp = "12h"
limits.temperature = { low = 14, high = 18 }
lasts = "2d"
[[profiles.lager]]
name = "crash"
set_points.temperature = 1
limits.temperature = { low = -1, high = 3 }
"""
BY_HAND = 'instruments = [{ driver = "ezo-rtd", port = "a", every = "1m" }]\n'


class Fermenter(Tank):
    """Its temperature follows the set point with a lag of three hours, while `cooled`."""

    def __init__(self, folder, settings, wort):
        super().__init__(folder, PROBES + settings)
        self.wort, self.celsius, self.cooled = wort, 10.0, True
        self.noise = np.random.default_rng(0)
        self.do(StartBatch(name="L1"))

    @property
    def set_point(self):
        return self.vessel.monitor(ProfileMonitor).context.set_points.get("temperature")

    def brew(self, hours, until=None):
        for _ in range(int(hours * 6)):
            self.t += 600
            if self.wiring.settings.profiles:
                aim = self.set_point if self.cooled else 16
                self.celsius += (aim - self.celsius) * (1 - math.exp(-1 / 18))
            gravity = np.interp(self.t / HOUR, self.wort.hours, self.wort.read)
            celsius = self.celsius + self.noise.normal(0, 0.05)
            self.vessel.receive("ezo-rtd", (Reading("temperature", celsius),), self.now)
            self.vessel.receive("tilt", (Reading("gravity", float(gravity)),), self.now)
            self.vessel.tick(self.now)
            assert not self.vessel.failures.take()
            if until and self.said(ProfileStep)[-1].step == until:
                break
        return self


def test_a_healthy_lager_goes_through_its_steps_and_raises_nothing(tmp_path):
    tank = Fermenter(tmp_path, LAGER, wort := ferment(3)).brew(400, until="rest")
    assert 100 * (
        1 - np.interp(tank.t / HOUR, wort.hours, wort.true) / wort.true[0]
    ) == pytest.approx(55, abs=4)
    assert tank.brew(6).set_point == pytest.approx(13, abs=0.1)
    tank.restart()
    tank.vessel.announce(tank.now)
    assert tank.brew(41).said(ProfileStep)[-1].step == "rest"
    assert tank.brew(2).set_point == 1
    assert tank.brew(100).raised() == []
    assert [event.message for event in tank.said(Event, kind="phase")] == [
        "Began step rest, since attenuation >= 55",
        "Began step crash, since rest has lasted 48 h",
    ]
    tank.cooled = False
    assert "temperature_high" in tank.brew(2).raised()
    tank.do(EndBatch())
    assert (tank.set_point, tank.said(ProfileStep)[-1].step) == (None, None)


def test_a_planned_change_that_does_not_happen_is_excused_only_for_a_day(tmp_path):
    tank = Fermenter(tmp_path, LAGER, ferment(3)).brew(500, until="crash")
    tank.cooled = False
    assert tank.brew(23).raised() == []
    assert tank.said(ProfileStep)[-1].changing == "temperature"
    assert tank.brew(2).raised() == ["temperature_high"]


def test_a_step_survives_a_power_cut_and_none_is_skipped(tmp_path):
    pi = Machine(tmp_path, BY_HAND + LAGER)
    pi.do("start_batch", name="L1")
    pi.do("lab", quantity="gravity", value=1.048)
    pi.run(5, 10.0)
    pi.reboot(off=5 * DAY)
    pi.do("lab", quantity="gravity", value=4)
    pi.run(9, 10.0)
    assert pi.latest["v/profile/step"].step == "primary"
    pi.run(3, 10.0)
    pi.reboot(off=DAY)
    pi.run(1, 16.0)
    assert pi.latest["v/profile/step"].step == "rest"
    pi.reboot(off=DAY)
    pi.run(1, 16.0)
    assert pi.latest["v/profile/step"].step == "crash"


def test_a_step_is_changed_by_hand_and_a_lost_one_is_an_alarm(tmp_path):
    pi = Machine(tmp_path, BY_HAND + LAGER)
    monitor = pi.vessel.monitor(ProfileMonitor)
    with pytest.raises(ValueError, match="No batch is running"):
        monitor.go_to(None, None, "ann", pi.node.now())
    pi.do("start_batch", name="L1")
    assert "Unknown here" in pi.ask("step").message  # an operator's channel cannot move set points
    assert monitor.go_to(None, None, "ann", pi.node.now()) == "Began step rest of lager"
    with pytest.raises(ValueError, match="steps of lager are: primary, rest, crash"):
        monitor.go_to(None, "chill", "ann", pi.node.now())
    pi.reload(BY_HAND + LAGER.replace('"rest"', '"diacetyl"'))
    pi.run(1, 10.0)
    assert pi.latest["v/alarm/profile_lost"].state == "UNACK"
    assert not pi.vessel.monitor(ProfileMonitor).context.set_points


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "limits.temperature = { low = -1, high = 3 }",
            "",
            r"in step crash, low of temperature \(14\)",
        ),
        ("attenuation >=", "atenuation >=", "ends by atenuation"),
        ("attenuation >= 55", "gravity <= 1.020", "could be SG or °P"),
        ("attenuation >= 55", "soon", "write `until` as"),
        (
            "set_points.temperature = 1\n",
            "set_points = { temperature = 1, temp = 1 }\n",
            "settings for temp",
        ),
        ('["lager"]', '["larger"]', "must list names"),
        ('name = "rest"', 'name = "primary"', "two steps are called primary"),
    ],
)
def test_a_profile_that_cannot_work_is_refused(tmp_path, old, new, cause):
    with pytest.raises(InputError, match=cause):
        Tank(tmp_path, PROBES + LAGER.replace(old, new))


@pytest.mark.parametrize("seed", range(4))
def test_a_healthy_fermentation_finishes_and_a_stuck_one_is_announced(tmp_path, seed):
    healthy = Fermenter(tmp_path, "", wort := ferment(seed)).brew(wort.finish + 96)
    last = healthy.said(Fermentation)[-1]
    assert (healthy.raised(), last.phase) == ([], "finished")
    assert last.attenuation == pytest.approx(100 * (1 - wort.true[-1] / wort.true[0]), abs=3)
    early = [
        m for m in healthy.said(Fermentation, phase="finished") if m.gravity > wort.true[-1] + 0.8
    ]
    assert not early

    wort = ferment(seed, stuck_at=50)
    stuck = Fermenter(tmp_path, 'growth.quantity = "gravity"', wort).brew(wort.finish + 60)
    assert stuck.raised() == ["fermentation_stuck"]
    assert stuck.said(Fermentation)[-1].attenuation == pytest.approx(50, abs=3)


@pytest.mark.parametrize(
    ("start", "hours", "shown"), [(0, 2, 0.0), (0, 20, 0.0), (3, 2, 22.0), (20, 30, 0.5)]
)
def test_a_hydrometer_that_is_out_of_the_beer_moves_no_step(tmp_path, start, hours, shown):
    wort = ferment(3)
    wort.read[(wort.hours >= start) & (wort.hours <= start + hours)] = shown
    tank = Fermenter(tmp_path, LAGER.replace("attenuation >= 55", "gravity <= 5"), wort)
    tank.brew(400, until="rest")
    assert np.interp(tank.t / HOUR, wort.hours, wort.true) == pytest.approx(5, abs=0.5)
    assert "fermentation_stuck" not in tank.raised()
    assert all(
        said.original_gravity == pytest.approx(wort.true[0], abs=0.6)
        for said in tank.said(Fermentation)
        if said.original_gravity
    )


def hung(attenuation, noise=0.0):
    """A slow wort whose hydrometer stays where it was at this attenuation, and that hour."""
    wort = ferment(3)
    wort.true[:] = wort.read[:] = 2.2 + 9.8 / (1 + np.exp((wort.hours - 150) / 30))
    first = np.argmax(wort.true <= wort.true[0] * (1 - attenuation / 100))
    wort.read[first:] = wort.read[first] + np.random.default_rng(0).normal(0, noise, 1440 - first)
    return wort, wort.hours[first]


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_a_hydrometer_that_hangs_is_no_finish_and_moves_no_step(tmp_path, noise):
    wort, hour = hung(66, noise)
    tank = Fermenter(tmp_path, LAGER.replace("attenuation >= 55", "finished"), wort).brew(hour + 60)
    assert not tank.said(Fermentation, phase="finished")
    assert tank.said(ProfileStep)[-1].step == "primary"
    assert "fermentation_stuck" in tank.raised()
    tank.lab("gravity", 2.6)
    assert (tank.brew(1).said(Fermentation)[-1].gravity, tank.set_point) == (2.6, 10)
    tank.brew(48).lab("gravity", 2.5)
    assert tank.brew(1).said(ProfileStep)[-1].step == "rest"


def test_a_gravity_by_hand_confirms_a_sudden_stop(tmp_path):
    wort, hour = hung(66, 0.05)
    tank = Fermenter(tmp_path, "", wort).brew(hour + 60)
    assert "stopped suddenly" in tank.said(Fermentation)[-1].doubt
    tank.lab("gravity", 4.1)
    assert tank.said(Fermentation)[-1].phase == "finished"
    assert tank.state("fermentation_stuck") == "RTNUN"


def test_a_gravity_by_hand_overrules_a_finish_that_looked_sound(tmp_path):
    tank = Fermenter(tmp_path, "", wort := ferment(1)).brew(wort.finish + 96)
    assert tank.said(Fermentation)[-1].phase == "finished"
    tank.lab("gravity", wort.true[-1] + 2)
    assert tank.brew(1).said(Fermentation)[-1].phase != "finished"


@pytest.mark.parametrize(("scale", "shift", "cause"), [(0, 3, "not seen"), (1.2, -4, "% atten")])
def test_a_flat_gravity_with_no_plausible_fall_is_no_finish(tmp_path, scale, shift, cause):
    wort = ferment(1)
    wort.read[:] = scale * wort.read + shift
    tank = Fermenter(tmp_path, "", wort).brew(wort.finish + 96)
    assert not tank.said(Fermentation, phase="finished")
    assert cause in tank.said(Fermentation)[-1].doubt


@pytest.mark.parametrize("repeats", [False, True])
def test_an_instrument_whose_values_all_repeat_shows_no_finish(tmp_path, repeats):
    angle = '"°P" }, registers.angle = { address = 1, type = "int16" }'
    tank, wort = Tank(tmp_path, PROBES.replace('"°P" }', angle)), ferment(1)
    tank.do(StartBatch(name="L1"))
    last = int(2 * wort.finish)
    for index in range(last + 150):
        tank.t += 1800
        read = min(index, last)
        gravity, wobble = float(wort.read[read]), (read if repeats else index) // 8 % 2
        sample = Reading("gravity", gravity), Reading("angle", 25.0 + wobble)
        tank.vessel.receive("tilt", sample, tank.now)
    assert bool(tank.said(Fermentation, phase="finished")) is not repeats


def test_two_gravities_far_apart_in_time_must_still_be_close_to_show_a_finish(tmp_path):
    tank = Tank(tmp_path, BY_HAND)
    tank.do(StartBatch(name="A1"))
    for day, gravity in ((0, 12), (5, 3.6), (15, 2.5)):
        tank.t = day * DAY
        tank.lab("gravity", gravity)
    assert tank.said(Fermentation)[-1].phase == "fermenting"


def test_noise_does_not_end_a_stuck_fermentation(tmp_path):
    wort = ferment(1, stuck_at=50)
    wort.read[:] += np.random.default_rng(0).normal(0, 0.4, len(wort.read))
    tank = Fermenter(tmp_path, "", wort).brew(wort.finish + 150)
    states = [said.state for said in tank.said(Alarm, alarm="fermentation_stuck")]
    assert (states[-1], states.count("UNACK")) == ("UNACK", 1)


def test_a_wort_that_never_starts_is_announced_after_the_lag(tmp_path):
    tank = Fermenter(tmp_path, "", ferment(0, stuck_at=0))
    assert tank.brew(47).raised() == []
    assert tank.brew(3).said(Alarm)[-1].message.startswith("No fermentation after 48 h")


def test_gravity_by_hand_gives_the_same(tmp_path):
    pi = Machine(tmp_path, BY_HAND)
    pi.do("start_batch", name="A1")
    assert "could be SG or °P" in pi.ask("lab", quantity="gravity", value=1.05).message
    pi.do("lab", quantity="gravity", value=1.05, unit="SG")
    for gravity in (10, 6.5, 6.5):
        pi.true += DAY
        pi.do("lab", quantity="gravity", value=gravity)
    assert pi.latest["v/gravity/progress"].attenuation == pytest.approx(47.5, abs=0.2)
    pi.true += DAY
    slip = pi.do("lab", quantity="gravity", value=6.4)
    assert "It raised fermentation_stuck" in slip.message
    pi.do("mend", entry=slip.result["id"], value=4.4)
    assert pi.latest["v/alarm/fermentation_stuck"].state == "RTNUN"
    pi.true += 5 * DAY
    pi.run(1)
    assert pi.latest["v/gravity/progress"].phase is None


@pytest.mark.parametrize("by_hand", [False, True])
def test_the_finish_is_forecast_better_than_by_a_line_and_within_its_interval(by_hand):
    rows = np.array([row for seed in range(100, 130) for row in forecasts(ferment(seed), by_hand)])
    true, value, lower, upper, line = rows.T
    assert len(rows) > 45
    assert np.median(abs(value / true - 1)) < np.median(abs(line / true - 1))
    # 95 %, less one standard error of a share of this many forecasts.
    assert np.mean((lower <= true) & (true <= upper)) >= 0.95 - math.sqrt(0.95 * 0.05 / len(rows))


@pytest.mark.parametrize("preset", ["brewery", "bioreactor"])
def test_a_preset_loads_and_like_vessels_share_their_settings(tmp_path, preset):
    fermwatch("init", "--preset", preset, "--simulated", cwd=tmp_path)
    wiring = load_wiring(load_config(tmp_path / "fermwatch.toml"))
    assert all(each.settings.simulated for each in wiring.values())
    if preset == "brewery":
        first, second = (wiring[name].settings for name in ("fv1", "fv2"))
        assert (first.profiles, first.limits) == (second.profiles, second.limits)
        assert first.instruments != second.instruments
        assert list(wiring["brink2"].sources) == ["temperature"]
