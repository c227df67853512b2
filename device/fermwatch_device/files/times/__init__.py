"""Dates and times, as loggers, spreadsheets and people write them."""

from fermwatch_device.files.times.converting import Times, parse_time, to_times
from fermwatch_device.files.times.names import DATE_NAMES, elapsed_unit, names_time, time_name
from fermwatch_device.files.times.written import is_clock, is_day, looks_like_date
from fermwatch_device.files.times.zones import find_zone

__all__ = [
    "DATE_NAMES",
    "Times",
    "elapsed_unit",
    "find_zone",
    "is_clock",
    "is_day",
    "looks_like_date",
    "names_time",
    "parse_time",
    "time_name",
    "to_times",
]
