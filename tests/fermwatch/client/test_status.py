import re

from rig.commands import fermwatch
from rig.daemon import Daemon


def test_status_calls_a_probe_that_is_not_due_yet_neither_failed_nor_well(
    tmp_path, broker, listener
):
    vessel = '[vessels.v]\ninstruments = [{ driver = "mqtt", topic = "t", every = "1h", %s }]'
    with Daemon(tmp_path, broker, vessel % 'fields.temperature = { path = "T", unit = "°C" }'):
        listener.wait("fermwatch/n1/health")
        shown = fermwatch("status", "--broker", broker.url).stdout
    assert re.search("v mqtt +NOT KNOWN YET", shown), shown
    assert "FAILURE" not in shown
