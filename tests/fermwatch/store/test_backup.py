"""A backup or a restore that goes wrong costs nothing, and says so."""

import os
import sqlite3
from contextlib import closing
from importlib.resources import files

import pytest

from fermwatch.config.loading import load_config
from fermwatch.store import backup, restoring
from fermwatch.store.folder import evidence, exclusive, leave_note
from rig.archive import fill
from rig.commands import fermwatch

OD_MODEL = files("fermwatch.demo") / "models" / "od.onnx"


@pytest.fixture
def config(tmp_path):
    (tmp_path / "fermwatch.toml").write_text(
        'node = "n1"\n[vessels.v0]\ninstruments = [{ driver = "ezo-rtd", port = "rtd" }]\n'
    )
    (tmp_path / "state").mkdir()
    fill(tmp_path / "state", days=1, every=600)
    return load_config(tmp_path / "fermwatch.toml")


def rot(state):
    """Damage within a row, which leaves SQLite's own structure sound."""
    with closing(sqlite3.connect(state / "history.db")) as db, db:
        number, payload = db.execute("SELECT id, payload FROM blocks").fetchone()
        rotten = payload[:50] + bytes([payload[50] ^ 1]) + payload[51:]
        db.execute("UPDATE blocks SET payload = ? WHERE id = ?", (rotten, number))


HARMS = {
    "a flipped bit": rot,
    "emptied": lambda state: os.truncate(state / "history.db", 0),
    "deleted": lambda state: (state / "history.db").unlink(),
    "salvaged already": lambda state: leave_note(state, "Harm"),
}


@pytest.mark.parametrize("harm", HARMS)
def test_nightly_backups_keep_the_last_one_from_before_the_harm(config, tmp_path, harm):
    output = tmp_path / "node.zip"
    for _ in range(2):
        assert backup.back_up(config, output).kept is None
    sound = output.read_bytes()
    HARMS[harm](config.state_dir)
    for _ in range(2):
        backup.back_up(config, output)
    assert [path.read_bytes() for path in tmp_path.glob("node.zip.*")] == [sound]
    assert restoring.restore(output, config.path).harmed


def test_a_model_that_was_cut_is_named_and_costs_no_good_backup(config, tmp_path):
    config.path.write_text(config.path.read_text() + 'models = ["od.onnx"]\n')
    (tmp_path / "od.onnx").write_bytes(OD_MODEL.read_bytes())
    fermwatch("backup", "-o", "node.zip", cwd=tmp_path)
    sound = (tmp_path / "node.zip").read_bytes()
    os.truncate(tmp_path / "od.onnx", 5000)
    for _ in range(2):
        said = fermwatch("backup", "-o", "node.zip", cwd=tmp_path, code=2).stderr
    assert "od.onnx does not load" in said
    assert [path.read_bytes() for path in tmp_path.glob("node.zip.*")] == [sound]
    assert "od.onnx does not load" in fermwatch("restore", "node.zip", cwd=tmp_path).stdout


def test_an_export_says_if_the_history_was_harmed(config, tmp_path):
    assert not fermwatch("history", "v0", cwd=tmp_path).stderr
    leave_note(config.state_dir, "Harm")
    assert "may be missing" in fermwatch("history", "v0", cwd=tmp_path).stderr


def test_a_backup_with_no_history_says_so(config, tmp_path):
    (config.state_dir / "history.db").unlink()
    assert "no history" in fermwatch("backup", "-o", "node.zip", cwd=tmp_path).stdout
    assert "no history" in fermwatch("restore", "node.zip", cwd=tmp_path).stdout


def test_a_backup_clears_up_after_a_killed_one_but_not_after_a_running_one(config, tmp_path):
    killed, running = (tmp_path / f"{backup.SCRATCH}{name}" for name in "ab")
    killed.mkdir()
    (killed / "history.db").touch()
    with exclusive(running):
        backup.back_up(config, tmp_path / "node.zip")
    assert list(tmp_path.glob(".*")) == [running]


def test_an_interrupted_restore_is_harm(config, tmp_path, monkeypatch):
    backup.back_up(config, output := tmp_path / "node.zip")
    restoring.restore(output, config.path)
    assert not evidence(config.state_dir)

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(restoring, "_put", interrupt)
    with pytest.raises(KeyboardInterrupt):
        restoring.restore(output, config.path)
    assert evidence(config.state_dir) == ["damaged-1.txt"]


@pytest.mark.parametrize(
    ("command", "output"), [("backup", "fermwatch.toml"), ("history", "state/history.db")]
)
def test_no_output_takes_the_place_of_the_nodes_own_files(config, tmp_path, command, output):
    before = (tmp_path / output).read_bytes()
    assert "own files" in fermwatch(command, "-o", output, cwd=tmp_path, code=2).stderr
    assert (tmp_path / output).read_bytes() == before


@pytest.mark.parametrize(
    ("slip", "said"), [("limts = 5", "config has a mistake"), ('models = ["no.onnx"]', "no.onnx")]
)
def test_a_slip_in_the_config_does_not_cost_the_nightly_backup(config, tmp_path, slip, said):
    fermwatch("backup", "-o", "node.zip", cwd=tmp_path)
    sound, history = (tmp_path / "node.zip").read_bytes(), fermwatch("history", cwd=tmp_path).stdout
    config.path.write_text(f"{config.path.read_text()}{slip}\n")
    assert said in fermwatch("backup", "-o", "node.zip", cwd=tmp_path, code=2).stderr
    assert [path.read_bytes() for path in tmp_path.glob("node.zip.*")] == [sound]
    config.state_dir.rename(tmp_path / "lost")
    assert said in fermwatch("restore", "node.zip", cwd=tmp_path).stdout
    assert fermwatch("history", cwd=tmp_path).stdout == history
