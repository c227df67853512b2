"""A channel's cells as readings in the quantity's own unit."""

import re
from typing import NamedTuple

import numpy as np

from fermwatch.config.vessel import Limits, VesselSettings
from fermwatch.contract.quantities import conversion, plausible_range, unit_inside
from fermwatch.contract.units import plain_unit
from fermwatch.replay.channels import Channel
from fermwatch_device.errors import InputError
from fermwatch_device.files.cells import distinct, texts
from fermwatch_device.samples import Floats
from fermwatch_device.units import same_unit

ERROR_VALUES = (-9999.0, -1023.0, -999.0, -127.0)  # what probes give in place of a reading
_ERROR_TEMPERATURES = (85.0, -99.9)  # in °C; the first is a DS18B20's at power-on
_SG_RANGE, _MOST = (0.97, 1.2), 0.9  # and the share of values that must lie in it
_FAHRENHEIT_FROM = 28  # beer freezes at about 28 °F, so a colder log is surely in °C
_FROZEN, _GLITCHES = 25, 0.02  # °F, and the share of such values that proves nothing
_WARMEST_CULTURE = 45  # °C
_A_WHILE = 0.1  # of a log: more than a sterilisation takes


class Values(NamedTuple):
    values: Floats  # NaN where there is no reading
    source: str  # in words
    refused: int  # error values
    assumes_celsius: bool


def read_values(channel: Channel, quantity: str, unit: str, given: str) -> Values:
    """`unit` is the quantity's own, and `given` is the column's if the user named it."""
    table, place = channel.series.table, f"column {channel.column!r}"
    is_temperature = quantity == "temperature" or plain_unit(unit) == "c"
    stated = given or (channel.temperature_unit() if is_temperature else table.unit(channel.column))
    values = _numbers(channel)
    is_error = np.isin(values, ERROR_VALUES)
    known = "temperature" if is_temperature else quantity
    if quantity == "gravity" and not stated:
        stated = _gravity_unit(channel, values[~is_error])
    try:
        change = conversion(known, stated, unit)
    except ValueError as error:
        advice = _naming(channel, quantity, unit or "°C")
        raise InputError(f"{error}: {advice}", table.path, place) from None
    if change:
        values = change.forward(values)
    if is_temperature:
        for code in _ERROR_TEMPERATURES:
            is_error |= (values > code - 1e-6) & (values < code + 1e-6)
    elif not change and not _is_same_unit(quantity, stated, unit):
        cause = f"it is in {stated}, but {quantity} is in {unit}. If those are the same"
        raise InputError(f"{cause}, {_naming(channel, quantity, unit)}", table.path, place)
    least, most = plausible_range(known, unit)
    is_refused = is_error | (values < least) | (values > most)
    values[is_refused] = np.nan
    how = f"{quantity} from {channel}"
    if is_temperature or change:
        how += f" in {stated}" if stated else ", °C assumed"
    refused = int(np.count_nonzero(is_refused))
    if refused and np.isnan(values).all() and not is_error.any():
        cause = f"none of its values lies within {least:g} to {most:g} {unit}".rstrip()
        raise InputError(f"{cause}: {_naming(channel, quantity, 'UNIT')}", table.path, place)
    return Values(values, how, refused, is_temperature and not stated)


def warmest_celsius(vessel: VesselSettings | None, quantity: str, has_gravity: bool) -> float:
    """Up to which temperature a column with no unit is taken as °C."""
    limits = vessel.limits.get(quantity, Limits()) if vessel else Limits()
    high = limits.high_high if limits.high is None else limits.high
    if high is None:
        is_beer = has_gravity or bool(vessel and vessel.profiles)
        return _FAHRENHEIT_FROM if is_beer else _WARMEST_CULTURE
    return _FAHRENHEIT_FROM if high < _FAHRENHEIT_FROM else max(high, _WARMEST_CULTURE)


def fahrenheit_doubt(channel: Channel, quantity: str, values: Floats, warmest: float) -> str | None:
    """For a column with no unit. Raises InputError if it could well be in °F."""
    warm = values >= _FAHRENHEIT_FROM
    readings = np.count_nonzero(~np.isnan(values))
    if np.count_nonzero(warm) <= readings / 2:
        return None
    usual = f"values around {np.median(values[warm]):.3g} may be °F"
    as_fahrenheit = _naming(channel, quantity, "°F")
    is_too_warm = np.count_nonzero(values > warmest) > _A_WHILE * readings
    if is_too_warm and np.count_nonzero(values < _FROZEN) <= _GLITCHES * readings:
        cause = f"it states no unit, and {usual}: {as_fahrenheit}, or the same with °C"
        raise InputError(cause, channel.series.table.path, f"column {channel.column!r}")
    assumed = f"{channel.column!r} states no unit, so °C was assumed"
    return f"{assumed}, but {usual}. If so, {as_fahrenheit}"


def _is_same_unit(quantity: str, stated: str, unit: str) -> bool:
    return same_unit(unit_inside(quantity, stated), unit) or stated[0] == unit[0] == "%"


def _gravity_unit(channel: Channel, values: Floats) -> str:
    """From a name such as "Plato", or from values that only a specific gravity keeps to."""
    for name in channel.names:
        if found := re.search(r"(?<![a-z])(sg|plato|brix)(?![a-z])", name.casefold()):
            return {"sg": "SG", "plato": "°P", "brix": "Brix"}[found[1]]
    values = values[~np.isnan(values)]
    if np.count_nonzero((values > _SG_RANGE[0]) & (values < _SG_RANGE[1])) >= _MOST * len(values):
        return "SG"
    cause = f"it does not say whether it is in SG, °P or Brix: {_naming(channel, 'gravity', '°P')}"
    raise InputError(cause, channel.series.table.path, f"column {channel.column!r}")


def _numbers(channel: Channel) -> Floats:
    """A word such as "Error" or "#DIV/0!" is a logger's way to say that it has no reading."""
    table = channel.series.table
    try:
        return table.numbers(channel.column)
    except InputError:
        cells, codes = distinct(table.column(channel.column))
        kept = texts(cell if re.match(r"[^#]*\d", cell) else "" for cell in cells)
        return table.numbers(channel.column, kept[codes])


def _naming(channel: Channel, quantity: str, unit: str) -> str:
    return f"name the unit, as in --as '{channel.column}={quantity}:{unit}'"
