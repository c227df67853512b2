import re
import time

import pytest

from fermwatch.contract.messages import Growth, timestamp
from rig.commands import fermwatch
from rig.daemon import Daemon
from rig.fleet import publish, reading, vessel_messages


def test_status_calls_a_probe_that_is_not_due_yet_neither_failed_nor_well(
    tmp_path, broker, listener
):
    vessel = '[vessels.v]\ninstruments = [{ driver = "mqtt", topic = "t", every = "1h", %s }]'
    with Daemon(tmp_path, broker, vessel % 'fields.temperature = { path = "T", unit = "°C" }'):
        listener.wait("fermwatch/n1/health")
        shown = fermwatch("status", "--broker", broker.url).stdout
    assert re.search("v mqtt +NOT KNOWN YET", shown), shown
    assert "FAILURE" not in shown


@pytest.mark.parametrize(("lasts", "said"), [(3600, "target in 2 h"), (-1, "not known")])
def test_a_forecast_needs_a_present_value(broker, listener, lasts, said):
    known = {"quantity": "od600", "target": 2, "phase": "growth", "time_to_target": 2}
    growth = Growth(ts=timestamp(time.time()), vessel="v", batch="B1", **known)
    latest = reading("od600", lasts=lasts, vessel="v")
    publish(listener.client, "n1", [*vessel_messages("v"), latest, growth])
    assert re.search(f"growth .*{said}", fermwatch("status", "--broker", broker.url).stdout)
