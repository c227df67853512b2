"""Loops on simulated vessels. `benchmarks/control.py` has the comparison with others."""

import numpy as np
import pytest

from fermwatch.contract.commands import SetPoint
from fermwatch.core.control.monitor import ControlMonitor
from fermwatch.core.control.permission import value_unfit
from fermwatch.models.estimate import Estimate
from fermwatch_device.status import Status
from rig.core import PROBES
from rig.outputs import ControlRig
from rig.thermal import KINDS, STEP, ThermalVessel, config_of, hold


def started(folder, kind):
    vessel = ThermalVessel(kind, 100)
    rig = ControlRig(folder, config_of(vessel), STEP)
    hold(rig, vessel, 12)
    return rig, vessel


@pytest.mark.parametrize("kind", KINDS)
def test_it_holds_with_no_tuning_across_a_restart_and_a_crash_raises_nothing(tmp_path, kind):
    rig, vessel = started(tmp_path, kind)
    rig.node.flush(rig.node.now(), sync=True)
    rig.start()
    errors = np.array([value for value, _ in hold(rig, vessel, 10)]) - vessel.set_point
    assert np.sqrt(np.mean(errors**2)) < 0.08
    rig.obey(SetPoint(quantity="temperature", value=vessel.set_point - 2))
    hold(rig, vessel, 16)
    assert vessel.temperature == pytest.approx(vessel.set_point - 2, abs=0.2)
    assert not rig.raised


def test_lost_glycol_is_an_alarm_before_the_tank_is_a_degree_warmer(tmp_path):
    rig, vessel = started(tmp_path, "fermenter")
    vessel.glycol_flows = False
    while vessel.temperature < vessel.set_point + 1:
        hold(rig, vessel, 0.1)
    assert list(rig.raised) == ["temperature_no_effect"]


@pytest.mark.parametrize(("output", "value"), [("down", 12.4), ("up", 11.6)])
def test_an_output_that_was_learnt_as_very_weak_gets_hours_and_not_days(tmp_path, output, value):
    vessel = ThermalVessel("carboy", 100)
    vessel.set_point = 12
    rig = ControlRig(tmp_path, config_of(vessel), STEP)
    learnt = rig.vessel.monitor(ControlMonitor).loops["temperature"].state.learnt
    learnt.gains, learnt.variances = [0.02, 0.02], [1e-8, 1e-8]
    rig.node.flush(rig.node.now(), sync=True)
    rig.start()
    rig.run(5 * 60, temperature=value)
    assert rig.device(output).stretches
    assert list(rig.raised) == ["temperature_no_effect"]


def test_a_prediction_drives_a_loop_only_while_it_is_normal(tmp_path):
    rig = ControlRig(
        tmp_path,
        f"""{PROBES}models = ["builtin:beta-glucosidase"]
        control.enzyme_activity = {{ set_point = 90, up = "feed" }}
        [vessels.v.outputs.feed]
        driver = "ezo-pmp"
        port = "pump"
        dose = 1
        max_per_hour = 9
        max_per_batch = 9""",
    )
    for status in Status:
        rig.t += 10
        now, estimate = rig.node.now(), Estimate(10.0, 9.0, 11.0, status, None)
        rig.vessel.values.set("enzyme_activity", estimate, now, now.steady + 60)
        assert (value_unfit(rig.vessel._context, "enzyme_activity", now) is None) == (
            status is Status.NORMAL
        )
