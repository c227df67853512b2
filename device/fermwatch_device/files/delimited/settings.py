"""What the lines above a spectrum say of its units and its time."""

import re
from collections.abc import Sequence
from contextlib import suppress

from fermwatch_device.files import headers
from fermwatch_device.files.cells import BadCell, texts
from fermwatch_device.files.options import FileOptions
from fermwatch_device.files.times import is_clock, to_times
from fermwatch_device.samples import RAMAN, AxisUnit

_X_KEY = re.compile(r"x(axis)?(units?|mode|label|title)?|axisunit1|firstcolumn|(spectral)?units?")
_Y_KEY = re.compile(
    r"y(axis)?(units?|mode|label|title)?|axisunit0|secondcolumn|ordinate(type|mode)?"
    r"|data(type|units?|format)|(measure(ment)?|measuring|photometric)(mode|type)?|mode"
    r"|(spectrum|signal)(type)?|quantity|type|title|units?"
)
_DATE_KEYS = ("acquired", "datetime", "datadatetime", "timestamp", "date", "datum")
# An FT-IR spectrometer has a laser too, of which it states the wavenumber.
_RAMAN = re.compile(r"raman|excitation|laser(?![ _]?(wave ?number|freq))", re.I)


class Settings:
    def __init__(self, rows: Sequence[Sequence[str]]) -> None:
        self.values: dict[str, str] = {}
        self.titles: list[str] = []  # the lines with no colon or equals sign
        self.text = " ".join(cell for row in rows for cell in row)
        for row in rows:
            line = "\t".join(filter(None, row))
            name, *value = re.split(r"[:=](?!\d\d\b)|\t", line, maxsplit=1)
            if value and value[0].strip():
                self.values.setdefault(headers.key(name), value[0].strip(" \t:="))
            if not re.search("[:=]", line):
                self.titles.append(line)
            elif re.match(r"#(Spectro|Range) \(", name):  # LabSpec may have the unit only here
                self.titles.append(name)

    def units(self, x_label: str, y_label: str) -> tuple[AxisUnit, float, str]:
        """The axis's unit and factor, and the y unit. The columns' own labels come first.

        Only settings that name an axis count: "Laser: 785 nm" is no unit of the axis.
        """
        x_titles = [title for title in self.titles if not re.search(r"\d ?[a-zµμ]|\t-?\d", title)]
        x_units = map(headers.axis_unit, [x_label, *self._named(_X_KEY), *x_titles])
        unit, factor = next((found for found in x_units if found[0]), ("", 1.0))
        y_labels = [y_label, *self._named(_Y_KEY), " ".join(self.titles)]
        y_unit = next(filter(None, map(headers.y_unit, y_labels)), "")
        # Raman programs call the shift a wavenumber. Renishaw's calls it "#Wave".
        is_raman = _RAMAN.search(f"{self.text} {y_label}") and (
            unit or "raman" in self.text.lower()
        )
        if unit != "nm" and not y_unit and (is_raman or x_label == "#Wave"):
            unit = RAMAN
        return unit, factor, y_unit

    def time(self, options: FileOptions) -> float | None:
        """When it was measured, if the date is clear and the hour is given."""
        written = next((self.values[key] for key in _DATE_KEYS if key in self.values), "")
        written = written.partition("\t")[0]
        if is_clock(clock := self.values.get("time", "")):
            written = f"{written} {clock}"
        if ":" in written:
            with suppress(BadCell):
                return float(to_times(texts([written]), options.dates, options.zone).seconds[0])
        return None

    def _named(self, pattern: re.Pattern[str]) -> list[str]:
        return [value for name, value in self.values.items() if pattern.fullmatch(name)]
