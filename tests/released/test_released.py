"""What users stored with any release opens whole in this one."""

import csv
import io
import json
import shutil
import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import pytest

from fermwatch.client.known import KnownNode
from fermwatch.config.loading import load_config
from fermwatch.core.now import Now
from fermwatch.core.pitching.temperature import degree_hours
from fermwatch.core.vessel import Vessel
from fermwatch.daemon import output_list, saved
from fermwatch.daemon.setup import load_wiring
from fermwatch.notify.notifier import NotifierState
from fermwatch.store.store import Store
from fermwatch_device.drivers.ezo_calibration import Record
from fermwatch_device.drivers.referenced import References
from fermwatch_device.files.watching.progress import Progress
from rig.commands import fermwatch
from rig.daemon import Daemon

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/answers.json"))
RECORDS = {
    "calibration": Record,
    "references": References,
    "progress": Progress,
    "notify": NotifierState,
    "notify-nodes": dict[str, KnownNode],
}


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "node")


def cells(text):
    def number(cell):
        with suppress(ValueError):
            return float(cell)
        return cell

    return [
        {key: number(cell) for key, cell in row.items()}
        for row in csv.DictReader(io.StringIO(text))
    ]


def within(old, new):
    """Whether all of `old` is in `new`, which may have more keys."""
    if isinstance(old, dict):
        return all(key in new and within(value, new[key]) for key, value in old.items())
    if isinstance(old, list) and all(isinstance(each, str) for each in old):
        return sorted(old) == sorted(new)  # it may be a set
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new))
    return new == (pytest.approx(old, rel=1e-4) if isinstance(old, float) else old)


@pytest.mark.parametrize("from_backup", [False, True])
def test_models_and_history_give_the_same_answers(stored, from_backup):
    if from_backup:
        shutil.rmtree(stored / "state")
        for path in (*stored.glob("*.onnx"), stored / "fermwatch.toml"):
            path.unlink()
        fermwatch("restore", "backup.zip", "--config", "fermwatch.toml", cwd=stored)
    for command, then in json.loads((stored / "answers.json").read_text()).items():
        now = cells(fermwatch(*command.split(), cwd=stored).stdout)
        for old, new in zip(cells(then), now, strict=True):
            assert within(old, new), (command, old, new)


@pytest.mark.parametrize("stored", RELEASES[1:], ids=lambda each: each.name, indirect=True)
def test_no_field_of_the_saved_state_is_dropped(stored):
    config = load_config(stored / "fermwatch.toml")
    with closing(Store(config.state_dir, config.history)) as store:
        payload = store.saved_state()
        assert not store.evidence
    node = saved.decode(payload, config.vessels, pytest.fail)
    now = Now(node.timeline.anchor[0], node.timeline.steady)
    for name, wiring in load_wiring(config).items():
        assert not Vessel(name, wiring, node.vessels[name], now).unreadable
    assert within(json.loads(payload), json.loads(saved.encode(node)))


@pytest.mark.parametrize("release", RELEASES[1:], ids=lambda each: each.name)
def test_the_small_state_files_open_whole(release):
    for name, kind in RECORDS.items():
        text = (release / "records" / f"{name}.json").read_bytes()
        again = msgspec.json.encode(msgspec.json.decode(text, type=kind))
        assert within(json.loads(text), json.loads(again)), name
    assert output_list.load(release / "state")["fv1/base"].max_per_batch == 200


@pytest.mark.parametrize("stored", RELEASES[:1], ids=lambda each: each.name, indirect=True)
def test_no_field_of_the_saved_state_of_format_1_is_dropped(stored):
    with closing(sqlite3.connect(stored / "state" / "history.db")) as db:
        payload = zlib.decompress(db.execute("SELECT payload FROM memory").fetchone()[0])
    config, then = load_config(stored / "fermwatch.toml"), json.loads(payload)
    node = saved.decode(payload, config.vessels, pytest.fail)
    now = Now(node.timeline.anchor[0], node.timeline.steady)
    wiring = load_wiring(config)
    vessels = {name: Vessel(name, wiring[name], node.vessels[name], now) for name in wiring}
    again = json.loads(saved.encode(node))
    assert within({key: value for key, value in then.items() if key != "vessels"}, again)
    for name, old in then["vessels"].items():
        new, contents = again["vessels"][name], old["contents"]
        assert not vessels[name].unreadable
        assert within({key: old[key] for key in ("state", "batch", "alarms")}, new)
        assert within({key: contents[key] for key in ("started", "since")}, new["contents"])
        monitors, growth = new["monitors"], {key: contents[key] for key in ("grown", "phase")}
        assert within(old["charts"], monitors["bias"]["charts"])
        assert within(
            growth | {"batch": contents["growth"], "good": old["good"]}, monitors["growth"]
        )
        assert within(contents["outside"], monitors["predictions"]["outside"])
        for quantity, track in contents["tracks"].items():
            assert within(track["drift"], monitors["drift"]["quantities"][quantity])
            assert vessels[name].facts.baseline(quantity) == track["baseline"]

    contents = then["vessels"]["brink1"]["contents"]
    (lot,) = vessels["brink1"].facts.lots(now)
    assert degree_hours(lot, 4, lot.born) == pytest.approx(
        contents["tracks"]["temperature"]["above"]
    )
    assert (
        sum(lot.exposure("temperature", 0).values()) == contents["tracks"]["temperature"]["watched"]
    )
    (count,) = lot.results("dead_cells")
    assert (count.value, count.at) == (contents["count"]["percent"], contents["count"]["age"])


def test_the_daemon_carries_on(stored, broker, listener):
    config = (stored / "fermwatch.toml").read_text()
    daemon = Daemon(stored, broker, "")
    daemon.config.write_text(f'mqtt.url = "{broker.url}"\n{config}')
    with daemon:
        listener.wait("fermwatch/released/fv1/batch", batch="B2", state="in_use")
        listener.wait("fermwatch/released/fv1/bias/od600", samples=1)
        listener.wait("fermwatch/released/brink1/alarm/temperature_high", state="ACKED")
        listener.wait("fermwatch/released/fv1/backfill/reading/od600")
