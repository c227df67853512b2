from types import SimpleNamespace

import pytest

from fermwatch.daemon.health_alarms import HealthAlarms
from fermwatch.store.folder import exclusive
from fermwatch_device.errors import InputError
from rig.core import PROBES
from rig.machine import Machine


@pytest.mark.parametrize("name", ["state", "state/below"])
def test_a_file_in_the_way_of_the_state_folder_is_named(tmp_path, name):
    (tmp_path / "state").touch()
    with pytest.raises(InputError, match="must be a folder"), exclusive(tmp_path / name):
        pass


@pytest.mark.parametrize(("free", "alarm"), [(0, "disk_full"), (10**10, "disk_unwritable")])
def test_a_failed_write_is_blamed_on_a_full_disk_only_if_it_is_full(tmp_path, free, alarm):
    machine = Machine(tmp_path, PROBES)
    store = SimpleNamespace(
        error="refused",
        folder=tmp_path,
        space=SimpleNamespace(disk_free=free),
        settings=machine.config.history,
        held_open=False,
        take_delay=float,
        emptied=[],
        evidence=[],
    )
    HealthAlarms(machine.node, store, None)._check_disk(machine.node.now())
    machine.close()
    active = {name: r.priority for name, r in machine.node.alarms.records.items() if r.active}
    assert active == {alarm: "high"}
