"""A backup: one zip file with a node's config, models, history and instruments' files."""

import shutil
import sqlite3
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import msgspec

from fermwatch.config.node import Config
from fermwatch.store import database, filing, harm
from fermwatch.store.folder import emptied_files, evidence, exclusive
from fermwatch.store.schema import FILE
from fermwatch.store.segments import read_journal
from fermwatch_device.errors import InputError
from fermwatch_device.saving import replacing

FORMAT = 1
MANIFEST, CONFIG = "manifest.json", "fermwatch.toml"
KEPT = "instruments", "models"  # folders of the state. The second has promoted models
SCRATCH = ".fermwatch-backup-"  # begins the name of the folder that a backup is made in


class Manifest(msgspec.Struct):
    format: int
    harmed: bool = False  # the history was damaged, salvaged or missing
    bad_models: list[str] = []  # what is wrong with each model file that does not load
    mistake: str | None = None  # in a vessel's table of the config, so its models are not known

    @property
    def is_sound(self) -> bool:
        return not (self.harmed or self.bad_models or self.mistake)


@dataclass
class BackedUp:
    troubles: list[str]  # why it is not complete
    has_history: bool
    kept: Path | None  # the backup that had its name, if that may hold more


def back_up(
    config: Config, output: Path, bad_models: Sequence[str] = (), mistake: str | None = None
) -> BackedUp:
    """Passwords and keys are left out, since a backup travels."""
    state_dir = config.state_dir
    with replacing(output) as draft, _scratch(output.parent) as scratch:
        troubles = _copy_history(state_dir, history := scratch / FILE)
        troubles += [f"{name} is empty" for name in emptied_files(state_dir)]
        has_history = history.exists()
        harmed = bool(troubles or evidence(state_dir)) or not has_history
        manifest = Manifest(FORMAT, harmed, list(bad_models), mistake)
        _pack(config, history, manifest, packed := scratch / "backup.zip")
        packed.rename(draft)
        kept = None if manifest.is_sound else _keep_if_sound(output)
    if mistake:
        troubles.append(f"{mistake}, so no models were saved")
    return BackedUp([*troubles, *bad_models], has_history, kept)


@contextmanager
def _scratch(parent: Path) -> Iterator[Path]:
    """It also removes those that killed backups have left, which nobody holds any more."""
    for left in parent.glob(f"{SCRATCH}*"):
        with suppress(InputError, OSError), exclusive(left):
            shutil.rmtree(left)
    with tempfile.TemporaryDirectory(prefix=SCRATCH, dir=parent) as name, exclusive(Path(name)):
        yield Path(name)


def _pack(config: Config, history: Path, manifest: Manifest, path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr(MANIFEST, msgspec.json.encode(manifest))
        archive.write(config.path, CONFIG)
        for name, model in model_files(config).items():
            if model.is_file():  # if not, the manifest says so
                archive.write(model, name)
        for file in sorted(p for kept in KEPT for p in config.state_dir.glob(f"{kept}/**/[!.]*")):
            if file.is_file():
                archive.write(file, f"state/{file.relative_to(config.state_dir)}")
        if history.exists():  # it is compressed already
            archive.write(history, f"state/{FILE}", zipfile.ZIP_STORED)


def _keep_if_sound(backup: Path) -> Path | None:
    """A nightly backup of a harmed node must not cost the last one from before the harm."""
    try:
        with zipfile.ZipFile(backup) as archive:
            manifest = msgspec.json.decode(archive.read(MANIFEST), type=Manifest)
            if not manifest.is_sound:
                return None
    except (FileNotFoundError, zipfile.BadZipFile, zlib.error, KeyError, msgspec.DecodeError):
        return None
    names = (backup.with_name(f"{backup.name}.before-harm-{number}") for number in count(1))
    return backup.rename(next(name for name in names if not name.exists()))


def _copy_history(state_dir: Path, copy: Path) -> list[str]:
    """The copy holds the journal too, and so stands alone."""
    path, journal, troubles = state_dir / FILE, read_journal(state_dir), []
    if not journal and not path.exists():
        return []
    if harm.unsalvaged(state_dir):
        troubles.append("the daemon has not finished salvaging a damaged history")
    try:
        with closing(database.open_reader(path)) as db:
            db.execute("VACUUM INTO ?", (str(copy),))
    except sqlite3.Error as error:
        if path.exists() and not database.is_damage(error):
            raise InputError(f"the history cannot be copied: {error}", path) from None
        if path.exists() or journal[0].number > 1:
            troubles.append(f"{FILE} is damaged ({error})" if path.exists() else f"{FILE} is gone")
        copy.unlink(missing_ok=True)
    try:
        if salvaging := not copy.exists():
            database.create(copy)
        with closing(database.open_writer(copy)) as db:
            db.execute("PRAGMA synchronous = OFF")
            filed = database.last_filed(db)
            if salvaging and path.exists():
                for _ in harm.salvage(path, db):
                    pass
            if unreadable := sum(harm.check_payloads(db)):  # SQLite copies them without a look
                troubles.append(f"{unreadable} rows of {FILE} are damaged")
            for segment in journal:
                if segment.number > filed:
                    filing.file_segment(db, segment)
                    if segment.damaged:
                        troubles.append("the journal is damaged")
            db.execute("UPDATE filed SET segment = 0")  # it expects no journal beside it
    except sqlite3.Error as error:
        raise InputError(f"the history cannot be copied: {error}", copy.parent.parent) from None
    return troubles


def model_files(config: Config) -> dict[str, Path]:
    """Their names in the archive follow from the config, which says where they belong."""
    references = (reference for vessel in config.vessels.values() for reference in vessel.models)
    candidates = (reference for vessel in config.vessels.values() for reference in vessel.shadow)
    files = [r for r in dict.fromkeys([*references, *candidates]) if not r.startswith("builtin:")]
    return {f"models/{n}-{Path(r).name}": config.path.parent / r for n, r in enumerate(files, 1)}
