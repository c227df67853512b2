"""Finds which column of which series holds each quantity."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from fermwatch.contract.quantities import QUANTITIES
from fermwatch.contract.units import plain_unit
from fermwatch.replay.series import MANY, VALUE_NAMES, Series, listed
from fermwatch_device.errors import InputError
from fermwatch_device.files import quantity_name
from fermwatch_device.files.cells import characters, in_parts
from fermwatch_device.files.headers import SPELLINGS, UNIT, bare_key, key, split_unit

# How well a name fits a quantity, the best first.
_MEASURED, _SAME_NAME, _ALIAS, _AMONG_WORDS, _BY_UNIT, _NOT_AT_ALL = range(6)
_FILLERS = {"unit", "pv", "value", "sensor", "pct", "percent", "reading", "avg", "mean"}
_SOMETHING_ELSE = {
    *("sp", "set", "setpoint", "target", "soll", "sollwert", "out", "output", "offset", "slope"),
    *("min", "max", "high", "low", "limit", "alarm", "delta", "diff", "rate", "raw", "mv", "error"),
    *("jacket", "glycol", "coolant", "fridge", "chiller", "heater", "inlet", "outlet"),
    *("ambient", "room", "air", "outside", "outdoor", "cpu", "board", "pcb", "battery", "internal"),
    *("status", "drift", "control", "pump", "lower", "upper", "gas", "dew"),
}
# German joins its words: "Solltemperatur".
_OTHER_PREFIX = re.compile(
    r"soll|set(?!tl)|tset|mantel|raum|aussen|umgebung|glykol|vorlauf|taupunkt"
)
_SCALES = {"c": "°C", "f": "°F", "k": "K"}
_UNIT_SETTINGS = ("temperatureunit", "temperatureunits", "tempunit", "unit", "units", "einheit")


@dataclass(frozen=True)
class Rename:
    column: str
    unit: str


@dataclass(frozen=True, eq=False)
class Channel:
    series: Series
    column: str

    @property
    def is_generic(self) -> bool:
        """Whether its series says what it holds, as the column is only headed "value"."""
        return bare_key(self.column) in VALUE_NAMES

    @property
    def names(self) -> list[str]:
        return [self.column, *self.series.keys.values()] if self.is_generic else [self.column]

    def temperature_unit(self, in_unit_column: bool = True) -> str:
        """From the cells or the header, a column of units, a name like "temp_f", or a setting."""
        unit = self.series.table.unit(self.column)
        if plain_unit(unit) in _SCALES or re.fullmatch(UNIT, unit):  # and not "(probe 1)"
            return unit
        for column, cell in self.series.keys.items():
            is_unit = "unit" in key(column) or key(column) in ("uom", "einheit") or "°" in cell
            if in_unit_column and is_unit and plain_unit(cell) in _SCALES:
                return _SCALES[plain_unit(cell)]
        for name in self.names:
            text = " ".join(_words(name))
            letter = r"(?:temp(?:eratur|erature)?|^t|deg|degrees) ?([cfk])\b"
            if found := re.search(rf"{letter}|\b(?=celsius|fahrenheit|kelvin)(.)", text):
                return _SCALES[found[1] or found[2]]
        above = (plain_unit(self.series.whole.settings.get(name, "")) for name in _UNIT_SETTINGS)
        return next((_SCALES[unit] for unit in above if in_unit_column and unit in _SCALES), "")

    def __str__(self) -> str:
        of = " ".join(filter(None, self.series.keys.values()))
        return f"{self.column!r} of {of}" if of else repr(self.column)


def parse_renames(renames: Sequence[str], units: Mapping[str, str]) -> dict[str, Rename]:
    found = {}
    for rename in renames:
        column, _, meaning = rename.rpartition("=")
        quantity, _, unit = (part.strip() for part in meaning.partition(":"))
        if not column or quantity not in units:
            cause = f"write it as COLUMN=QUANTITY, where the vessel has {', '.join(units)}"
            raise InputError(cause, f"--as {rename}")
        if quantity in found:
            raise InputError(f"{quantity} already has a column", f"--as {rename}")
        found[quantity] = Rename(column.strip(), unit)
    return found


def find_channels(
    series: Sequence[Series], quantities: Sequence[str], renames: Mapping[str, Rename]
) -> dict[str, Channel]:
    """Those that the user named come first. The others must belong to the same vessel."""
    channels = [Channel(one, column) for one in series for column in one.whole.columns if column]
    exact = {key(quantity) for quantity in quantities}
    chosen: dict[str, Channel] = {}
    for quantity in dict.fromkeys([*renames, *quantities]):
        first = next(iter(chosen.values()), None)
        if quantity in renames:
            candidates = _renamed(channels, renames[quantity].column)
        else:
            others = exact - {key(quantity)}
            candidates = [
                channel
                for channel in channels
                if channel not in chosen.values()
                and not others & set(map(key, channel.names))
                and (not first or _may_go_with(channel, first))
                and _fit(channel, quantity) != _NOT_AT_ALL
            ]
        best = _best(candidates, quantity, first)
        # A column that only may be the quantity is of no use when it is empty.
        if best and (quantity in renames or _fit(best, quantity) <= _ALIAS or _has_numbers(best)):
            chosen[quantity] = best
    return chosen


def _best(candidates: Sequence[Channel], quantity: str, first: Channel | None) -> Channel | None:
    """By its name, then by how much its series has in common with that of the `first` channel."""
    candidates = list(filter(_has_numbers, candidates)) or candidates
    ranks = {one: (_fit(one, quantity), -_shared_keys(one, first)) for one in candidates}
    top = min(ranks.values(), default=None)
    winners = [one for one in candidates if ranks[one] == top]
    if len(winners) > 1:
        raise InputError(_several(quantity, winners), winners[0].series.whole.path)
    return winners[0] if winners else None


def _renamed(channels: Sequence[Channel], name: str) -> list[Channel]:
    """By the header, by the series' name, or by the number of a column that has no header."""
    names = (name, f"column {name}")
    for tidy in SPELLINGS:
        wanted = {tidy(one) for one in names} - {""}
        if found := [one for one in channels if wanted & set(map(tidy, one.names))]:
            return found
    there = listed([name for one in channels for name in one.names], MANY)
    raise InputError(f"no column {name!r}; its columns are {there}", channels[0].series.whole.path)


def _may_go_with(channel: Channel, first: Channel) -> bool:
    return channel.series is first.series or (channel.is_generic and first.is_generic)


def _shared_keys(channel: Channel, first: Channel | None) -> int:
    return len(channel.series.keys.items() & first.series.keys.items()) if first else 0


def _has_numbers(channel: Channel) -> bool:
    cells = channel.series.table.column(channel.column)
    starts = (characters(cells[part])[:, :2] for part in in_parts(len(cells)))
    return any(((start >= ord("0")) & (start <= ord("9"))).any() for start in starts)


def _fit(channel: Channel, quantity: str) -> int:
    best = min(_fit_of_name(name, quantity) for name in channel.names)
    if best == _NOT_AT_ALL and quantity == "temperature":
        words = {word for name in channel.names for word in _words(name)}
        is_single = channel.column in channel.series.whole.distinct_columns
        unit = channel.temperature_unit(channel.is_generic) if is_single else ""
        if unit in ("°C", "°F") and not _is_something_else(words):
            return _BY_UNIT
    return best


def _fit_of_name(name: str, quantity: str) -> int:
    aliases = set(map(key, QUANTITIES[quantity].aliases if quantity in QUANTITIES else ()))
    spellings = {key(name), bare_key(name), key(quantity_name(name))}
    if key(f"current {quantity}") in spellings:
        return _MEASURED  # beside it, a Home Assistant thermostat's `temperature` is its set point
    if key(quantity) in spellings:
        return _SAME_NAME
    if aliases & spellings:
        return _ALIAS
    words = _words(split_unit(name)[0])
    if key(quantity) == "".join(w for w in words if w not in _FILLERS and not w.isdigit()):
        return _AMONG_WORDS
    # "co2_total" is no "co2", but a "beer temperature" is a temperature.
    named = {quantity, *aliases, *(f"{alias}{scale}" for alias in aliases for scale in _SCALES)}
    if quantity in ("temperature", "ph") and named & {*words} and not _is_something_else(words):
        return _AMONG_WORDS
    return _NOT_AT_ALL


def _is_something_else(words: Iterable[str]) -> bool:
    return any(word in _SOMETHING_ELSE or _OTHER_PREFIX.match(word) for word in words)


def _words(name: str) -> list[str]:
    """Of "sensor.tank_temp", "BeerTemp" or "Unit 1.pH1.PV"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("pH", " ph ").replace("mV", " mv "))
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def _several(quantity: str, channels: Sequence[Channel]) -> str:
    all_keys = [channel.series.keys for channel in channels]
    for column in dict.fromkeys(column for keys in all_keys for column in keys):
        cells = list(dict.fromkeys(keys.get(column, "") for keys in all_keys))
        if len(cells) > 1:
            where = "in its tables" if column == "table" else f"told apart by {column}"
            return (
                f"it has several series for {quantity}, {where}: {listed(cells)}. "
                f"Pick one, as in --series {next(filter(None, cells))!r}"
            )
    columns = [channel.column for channel in channels]
    if len(set(columns)) == 1:
        return f"it has {columns[0]!r} more than once: keep one of them"
    return (
        f"several columns may be the {quantity}: {listed(list(map(repr, columns)))}. "
        f"Pick one, as in --as '{columns[0]}={quantity}'"
    )
