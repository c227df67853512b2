"""Reads a config file, and names the place of whatever is wrong in it."""

import tomllib
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fermwatch.config.broker import BrokerSettings
from fermwatch.config.control import check_places
from fermwatch.config.node import FORMAT, Config, HistorySettings
from fermwatch.config.sharing import with_shared
from fermwatch.config.tables import TableReader
from fermwatch.config.vessel import VesselSettings
from fermwatch.config.vessel_reader import VesselReader
from fermwatch.contract.topics import RESERVED
from fermwatch_device.acquisition import check_ports
from fermwatch_device.errors import InputError

MAX_BYTES, MAX_VESSELS = 2**20, 256
MAX_PORTS = 128  # pyserial holds five descriptors for each, and select() takes none above 1023


def load_config(path: Path, home: Path | None = None) -> Config:
    """`home` is where the file belongs, if it is being read from somewhere else."""
    return _ConfigReader(home or path).config(_read(path))


def load_without_vessels(path: Path, home: Path | None = None) -> Config:
    """The node's name, broker and state folder, even if there is a mistake in a vessel."""
    return _ConfigReader(home or path).node(_read(path))


def _read(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError("larger than a config may be, 1 MB")
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    except UnicodeError:
        raise InputError("not UTF-8 text: save it as UTF-8", path) from None
    except (ValueError, RecursionError) as error:
        raise InputError(str(error), path) from None


def default_vessel(kind: str) -> VesselSettings:
    return VesselReader(Path(), {}).vessel({"kind": kind}, "")


class _ConfigReader(TableReader):
    def node(self, table: dict[str, Any]) -> Config:
        if table.get("format", FORMAT) != FORMAT:
            raise InputError(f"this Fermwatch reads config format {FORMAT}", self.path, "format")
        own = {key: value for key, value in table.items() if key not in ("vessels", "profiles")}
        config = self.record(
            {"state_dir": "state", **own},
            Config,
            "",
            path=self.path.absolute(),
            mqtt=self.record(table.get("mqtt", {}), BrokerSettings, "mqtt"),
            history=self.record(table.get("history", {}), HistorySettings, "history"),
        )
        self.check_name(config.node, "node")
        return config

    def config(self, table: dict[str, Any]) -> Config:
        node, vessels = self.node(table), self.table(table.get("vessels", {}), "vessels")
        if not 1 <= len(vessels) <= MAX_VESSELS:
            cause = f"a node has 1 to {MAX_VESSELS} vessels, each in a table [vessels.NAME]"
            raise InputError(cause, self.path, "vessels")
        for name in vessels:
            self.check_name(name, "vessels", RESERVED)
        reader = VesselReader(self.path, self.table(table.get("profiles", {}), "profiles"))
        tables = {name: self.table(vessel, f"vessels.{name}") for name, vessel in vessels.items()}
        for name in tables:
            with self.at(f"vessels.{name}.like"):
                vessels[name] = with_shared(name, tables)
        read = {name: reader.vessel(vessel, f"vessels.{name}") for name, vessel in vessels.items()}
        config = replace(node, vessels=read)
        self.check_renames(config)
        if len({each.connection() for each in config.instruments.values()} - {""}) > MAX_PORTS:
            raise InputError(f"a node has at most {MAX_PORTS} ports", self.path, "instruments")
        with self.at("instruments"):
            check_ports(config.instruments)
        with self.at("outputs"):
            check_places(config.outputs, config.instruments)
        return config

    def check_renames(self, config: Config) -> None:
        taken = set(config.vessels)
        for name, vessel in config.vessels.items():
            if vessel.renamed_from in taken:
                cause = f"{vessel.renamed_from} is the name, or the old name, of another vessel"
                raise InputError(cause, self.path, f"vessels.{name}.renamed_from")
            if vessel.renamed_from:
                taken.add(vessel.renamed_from)
