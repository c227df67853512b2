"""Exports that hold several tables, one below another."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC
from pathlib import Path

from fermwatch_device.errors import InputError
from fermwatch_device.files.delimited.sheets import read_sheet
from fermwatch_device.files.options import FileOptions
from fermwatch_device.files.table import Table

DASGIP = "a DASGIP export"
_DASGIP_START = re.compile(r'\s*"?\[(Info|TrackData\d*)\]"?[;,\t]*\n')
_DASGIP_TITLE = re.compile(r'^"?\[([\w ]+)\]"?[;,\t]*\n', re.M)
_INFLUX_START = re.compile(r"(#(group|datatype|default),.*\n)*,result,table,")
_INFLUX_ANNOTATION = re.compile(r"^#(?:group|datatype|default),.*", re.M)
_INFLUX_HEADER = re.compile(r"\n(?=,result,table,)")


def has_sections(start: str) -> bool:
    return bool(_DASGIP_START.match(start) or _INFLUX_START.match(start))


def read_sections(path: Path, text: str, options: FileOptions, notes: list[str]) -> list[Table]:
    read = _dasgip if _DASGIP_START.match(text) else _influx
    if not (tables := list(read(path, text, options, notes))):
        raise InputError("none of its tables holds readings", path)
    return tables


def _dasgip(path: Path, text: str, options: FileOptions, notes: list[str]) -> Iterator[Table]:
    """A [TrackData] table for each vessel, among dozens of settings. Its times are in UTC."""
    options = replace(options, zone=options.zone or UTC)
    titles = list(_DASGIP_TITLE.finditer(text))
    for title, end in zip(titles, [*(t.start() for t in titles[1:]), len(text)], strict=False):
        section = text[title.end() : end]
        if title[1].startswith("TrackData") and "\n" in section.strip():
            before = text.count("\n", 0, title.end())
            for table in read_sheet(path, iter([section]), options, notes, lines_before=before):
                yield replace(table, layout=DASGIP, section=title[1])


def _influx(path: Path, text: str, options: FileOptions, notes: list[str]) -> Iterator[Table]:
    """InfluxDB's annotated CSV starts a new table whenever the columns or their types change."""
    before = 0
    for section in _INFLUX_HEADER.split(text):
        if "\n#" in section or section.startswith("#"):
            section = _INFLUX_ANNOTATION.sub("", section)
        if "\n" in section.strip():
            blocks = iter([f"{section}\n"])
            for table in read_sheet(path, blocks, options, notes, lines_before=before):
                yield replace(table, layout="an InfluxDB export")
        before += section.count("\n") + 1
