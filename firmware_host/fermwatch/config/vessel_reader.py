"""Reads a `[vessels.NAME]` table, over the defaults of its kind."""

from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from fermwatch.config.control import (
    LoopSettings,
    check_loop,
    check_uses,
    loop_defaults,
    with_minimum_times,
)
from fermwatch.config.drift import DriftSettings
from fermwatch.config.formulas import MAX_FORMULAS, FormulaSettings
from fermwatch.config.gravity import GravitySettings
from fermwatch.config.growth import GrowthSettings
from fermwatch.config.kinds import default_tables, over_defaults
from fermwatch.config.profiles import (
    LEVELS,
    MAX_STEPS,
    Level,
    Step,
    carried_on,
    read_condition,
    read_limits,
    read_set_points,
)
from fermwatch.config.storage import check_storage_limits
from fermwatch.config.tables import Record, TableReader
from fermwatch.config.units import level_of, without_units
from fermwatch.config.vessel import Limits, Pitching, VesselSettings
from fermwatch_device.drivers import settings_type
from fermwatch_device.errors import InputError
from fermwatch_device.instrument import Instrument
from fermwatch_device.output import Output


class VesselReader(TableReader):
    def __init__(self, path: Path, profiles: dict[str, Any]) -> None:
        super().__init__(path)
        self.profiles = profiles

    def vessel(self, value: object, place: str) -> VesselSettings:
        table = self.table(value, place)
        entries = table.get("instruments", [])
        if not isinstance(entries, list):
            raise InputError("must be a list, in [ ]", self.path, f"{place}.instruments")
        growth = table.get("growth")
        own_limits = self.table(table.get("limits", {}), f"{place}.limits")
        own_drift = self.table(table.get("drift", {}), f"{place}.drift")
        instruments = tuple(
            self.instrument(entry, f"{place}.instruments, number {number}")
            for number, entry in enumerate(entries, 1)
        )
        pitching = self.record(table.get("pitching", {}), Pitching, f"{place}.pitching")
        if growth is not None:
            growth = self.record(growth, GrowthSettings, f"{place}.growth")
        steps = self.steps(table, place, instruments)
        planned = [
            q for each in steps.values() for step in each for q in (*step.set_points, *step.limits)
        ]
        own_limits = dict.fromkeys(planned, True) | own_limits
        table = table | {"limits": own_limits}
        limits = self.by_quantity(table, "limits", Limits, place, instruments)
        if table.get("kind") == "storage":
            for quantity, each in limits.items():
                with self.at(f"{place}.limits.{quantity}"):
                    check_storage_limits(quantity, each)
        outputs = self.outputs(table.get("outputs", {}), f"{place}.outputs")
        loops = {
            quantity: self.loop(
                quantity, given, f"{place}.control.{quantity}", instruments, outputs
            )
            for quantity, given in self.table(table.get("control", {}), f"{place}.control").items()
        }
        with self.at(f"{place}.outputs"):
            check_uses(outputs, loops)
        vessel = self.record(
            table,
            VesselSettings,
            place,
            instruments=instruments,
            formulas=self.formulas(table.get("formulas", {}), f"{place}.formulas"),
            limits=limits,
            profiles=self.fitted(steps, limits, place),
            gravity=self.record(table.get("gravity", {}), GravitySettings, f"{place}.gravity"),
            drift=self.by_quantity(table, "drift", DriftSettings, place, instruments),
            growth=growth,
            pitching=pitching,
            outputs=outputs,
            control=loops,
        )
        by_default = {*vessel.limits, *vessel.drift} - {*own_limits, *own_drift}
        return replace(vessel, optional=frozenset(by_default))

    def outputs(self, value: object, place: str) -> dict[str, Output]:
        outputs = {}
        for name, given in self.table(value, place).items():
            from fermwatch_device.outputs import output_type

            self.check_quantity(name, place)
            with self.at(where := f"{place}.{name}"):
                kind = output_type(str(self.table(given, where).get("driver", "")))
            outputs[name] = with_minimum_times(self.record(given, kind, where))
        return outputs

    def loop(
        self,
        quantity: str,
        value: object,
        place: str,
        instruments: tuple[Instrument, ...],
        outputs: dict[str, Output],
    ) -> LoopSettings:
        self.check_quantity(quantity, place)
        with self.at(place):
            table = dict(self.table(value, place))
            for key in table.keys() & {"set_point", "min_set_point", "max_set_point"}:
                table[key] = level_of(instruments, quantity, table[key])
            table = without_units(quantity, table, instruments)[0]
            loop = self.record(loop_defaults(quantity, table) | table, LoopSettings, place)
            check_loop(quantity, loop, outputs)
        return loop

    def steps(
        self, vessel: dict[str, Any], place: str, instruments: tuple[Instrument, ...]
    ) -> dict[str, list[Step]]:
        """The vessel's profiles. Each is read for it, since a unit depends on its instruments."""
        names = vessel.get("profiles", [])
        with self.at(f"{place}.profiles"):
            if not isinstance(names, list) or not all(str(name) in self.profiles for name in names):
                raise ValueError(
                    f"must list names of [[profiles.NAME]] tables: {list(self.profiles)}"
                )
            if names and vessel.get("kind", "fermenter") != "fermenter":
                raise ValueError("only a fermenter has profiles")
        found = {}
        for name in map(str, names):
            self.check_name(name, "profiles")
            tables, where = self.profiles[name], f"profiles.{name}"
            if not isinstance(tables, list) or not 1 <= len(tables) <= MAX_STEPS:
                cause = f"it needs 1 to {MAX_STEPS} steps, each in a table [[{where}]]"
                raise InputError(cause, self.path, where)
            found[name] = [
                self.step(table, f"{where}, step {number}", partial(level_of, instruments))
                for number, table in enumerate(tables, 1)
            ]
        return found

    def step(self, value: object, place: str, level: Level) -> Step:
        table = self.table(value, place)
        with self.at(place):
            parts = {
                "set_points": read_set_points(
                    self.table(table.get("set_points", {}), place), level
                ),
                "limits": read_limits(self.table(table.get("limits", {}), place), level),
                "until": read_condition(table.get("until"), level),
            }
        return self.record(table, Step, place, **parts)

    def fitted(
        self, steps: dict[str, list[Step]], limits: dict[str, Limits], place: str
    ) -> dict[str, tuple[Step, ...]]:
        fixed = {
            quantity: {key: level for key in LEVELS if (level := getattr(own, key)) is not None}
            for quantity, own in limits.items()
        }
        found = {}
        for name, each in steps.items():
            with self.at(f"{place}, profile {name}"):
                found[name] = tuple(carried_on(each, fixed))
        return found

    def instrument(self, value: object, place: str) -> Instrument:
        table = self.table(value, place)
        with self.at(place):
            kind = settings_type(str(table.get("driver", "")))
        instrument = self.record(table, kind, place)
        self.check_name(instrument.label, f"{place}, name")
        for old, new in instrument.rename.items():
            if old not in instrument.measures():
                cause = f"it gives no {old!r}, only {', '.join(instrument.measures())}"
                raise InputError(cause, self.path, f"{place}, rename")
            if new:
                self.check_quantity(new, f"{place}, rename")
        return instrument

    def formulas(self, value: object, place: str) -> dict[str, FormulaSettings]:
        """One that needs no unit may be just its text."""
        formulas = {}
        for name, given in self.table(value, place).items():
            self.check_quantity(name, place)
            table = {"formula": given} if isinstance(given, str) else given
            formulas[name] = self.record(table, FormulaSettings, f"{place}.{name}")
        if len(formulas) > MAX_FORMULAS:
            raise InputError(f"a vessel has at most {MAX_FORMULAS} formulas", self.path, place)
        return formulas

    def by_quantity(
        self,
        vessel: dict[str, Any],
        key: str,
        kind: type[Record],
        place: str,
        instruments: tuple[Instrument, ...],
    ) -> dict[str, Record]:
        """The user's tables over the defaults. `false` removes a default table or key."""
        defaults, given = default_tables(vessel, key), vessel.get(key, {})
        records = {}
        for quantity in {**defaults, **given}:
            self.check_quantity(quantity, f"{place}.{key}")
            where, own = f"{place}.{key}.{quantity}", given.get(quantity, True)
            if own is False:
                continue
            own = {} if own is True else self.table(own, where)
            with self.at(where):
                own, unit = without_units(quantity, own, instruments)
            table = over_defaults(defaults.get(quantity, {}), own)
            records[quantity] = self.record(table, kind, where, unit=unit)
        return records
