"""Puts a backup back."""

import os
import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec

from fermwatch.config.loading import load_config, load_without_vessels
from fermwatch.store import harm
from fermwatch.store.backup import CONFIG, FORMAT, MANIFEST, Manifest, model_files
from fermwatch.store.folder import RESTORED, exclusive, leave_note, sync_folder
from fermwatch.store.schema import FILE, check_format
from fermwatch.store.segments import segment_numbers, segment_path
from fermwatch_device.errors import InputError
from fermwatch_device.saving import give_to_owner

INTERRUPTED = "A restore was interrupted. Stop the daemon, and restore the backup again"


@dataclass
class Restored:
    kept: list[Path]  # the files that it replaced, under their new names
    has_history: bool
    harmed: bool  # the history, when the backup was made
    bad_models: list[str]
    mistake: str | None  # in the config
    made: str  # the backup's date and time, on the clock of the machine that made it


def restore(backup: Path, config_path: Path) -> Restored:
    """Checks all first. Whatever it replaces is kept beside it."""
    with _opened(backup) as (archive, manifest), tempfile.TemporaryDirectory() as scratch:
        load = load_without_vessels if manifest.mistake else load_config
        config = load(Path(archive.extract(CONFIG, scratch)), config_path.absolute())
        places = {CONFIG: config.path, **model_files(config)}
        if manifest.bad_models:  # one may have been missing
            places = {name: place for name, place in places.items() if name in archive.namelist()}
        if stray := [path for path in model_files(config).values() if path.suffix != ".onnx"]:
            raise InputError(
                f"it would write a model to {stray[0]}, which is no .onnx file", backup
            )
        for name in archive.namelist():
            if name.startswith("state/") and ".." not in name.split("/"):
                places[name] = config.state_dir.joinpath(*name.split("/")[1:])
        made = f"{datetime(*archive.getinfo(MANIFEST).date_time):%Y-%m-%d %H:%M}"
        with exclusive(config.state_dir):
            drafts = {
                place: place.with_name(f".{place.name}.restoring") for place in places.values()
            }
            try:
                for name, place in places.items():
                    _extract(archive, name, drafts[place], config.state_dir)
                if draft := drafts.get(config.state_dir / FILE):
                    with closing(sqlite3.connect(draft)) as db:
                        check_format(db, backup)
                    (config.state_dir / RESTORED).write_text(made)
                kept = _put_all(drafts, config.state_dir)
                return Restored(
                    kept, bool(draft), manifest.harmed, manifest.bad_models, manifest.mistake, made
                )
            finally:
                for draft in drafts.values():
                    draft.unlink(missing_ok=True)


@contextmanager
def _opened(backup: Path) -> Iterator[tuple[zipfile.ZipFile, Manifest]]:
    try:
        with zipfile.ZipFile(backup) as archive:
            manifest = msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
            if manifest.format > FORMAT:
                raise InputError(f"backup format {manifest.format} needs a newer Fermwatch", backup)
            yield archive, manifest
    except (zipfile.BadZipFile, zlib.error, KeyError, msgspec.DecodeError, sqlite3.Error) as error:
        raise InputError(f"not a whole Fermwatch backup: {error}", backup) from None


def _extract(archive: zipfile.ZipFile, name: str, draft: Path, state_dir: Path) -> None:
    """Reading checks the CRC."""
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.unlink(missing_ok=True)
    with archive.open(name) as source, draft.open("xb") as target:
        shutil.copyfileobj(source, target)
        target.flush()
        os.fsync(target.fileno())
    if draft.is_relative_to(state_dir):
        give_to_owner(state_dir, [draft, *(up for up in draft.parents if state_dir in up.parents)])


def _put_all(drafts: dict[Path, Path], state_dir: Path) -> list[Path]:
    """Stopped half-way, it leaves a note, which raises `history_damaged`."""
    note = leave_note(state_dir, INTERRUPTED)
    sync_folder(state_dir)
    if state_dir / FILE in drafts:
        _put_journal_aside(state_dir)
    kept = [old for place, draft in drafts.items() for old in _put(draft, place)]
    for folder in {place.parent for place in drafts}:
        sync_folder(folder)
    note.unlink()
    return kept


def _put_journal_aside(state_dir: Path) -> None:
    """It belongs to the history that is being replaced, as does any salvage under way."""
    for number in segment_numbers(state_dir):
        path = segment_path(state_dir, number)
        path.rename(_kept_name(path))
    for aside in harm.unsalvaged(state_dir):
        harm.end_salvage(aside)


def _kept_name(place: Path) -> Path:
    number = 1
    while (kept := place.with_name(f"{place.name}.before-restore-{number}")).exists():
        number += 1
    return kept


def _put(draft: Path, place: Path) -> list[Path]:
    if place.name != FILE and place.exists() and place.read_bytes() == draft.read_bytes():
        return []
    kept = _kept_name(place)
    for suffix in ("", "-wal", "-shm"):
        if (old := place.with_name(place.name + suffix)).exists():
            old.rename(kept.with_name(kept.name + suffix))
    draft.rename(place)
    return [kept] if kept.exists() else []
