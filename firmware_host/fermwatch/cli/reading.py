"""The options that say how a file is to be read, for every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any, Literal

import typer

from fermwatch.cli.arguments import read_time
from fermwatch.replay.options import LogOptions
from fermwatch_device.durations import duration_option
from fermwatch_device.errors import InputError
from fermwatch_device.files.options import FileOptions
from fermwatch_device.files.times import find_zone
from fermwatch_device.samples import RAMAN

Command = Callable[..., Any]
_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "bar": "|", "space": " "}


def _option(help: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help, metavar=metavar, rich_help_panel="Reading the file")


def _with_options(build: Command) -> Callable[[Command], Command]:
    """Gives a command the parameters of `build`, and hands it the result as `options`."""
    added = inspect.signature(build).parameters

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(*arguments: Any, **given: Any) -> Any:
            options = build(**{name: given.pop(name) for name in added if name in given})
            return command(*arguments, **given, options=options)

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
        parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *added.values())]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate


def _table_options(
    sheet: Annotated[str | None, _option("The sheet of a workbook.")] = None,
    delimiter: Annotated[
        Literal["comma", "semicolon", "tab", "bar", "space"] | None, _option("Between cells.")
    ] = None,
    decimal: Annotated[Literal["point", "comma"] | None, _option("The decimal mark.")] = None,
    header_line: Annotated[int | None, _option("The line that names the columns.")] = None,
    dates: Annotated[
        Literal["dmy", "mdy", "ymd"] | None, _option("The order of day, month and year.")
    ] = None,
    zone: Annotated[
        str | None, _option("Of times that state none, as Europe/Berlin or UTC+1.")
    ] = None,
) -> FileOptions:
    try:
        found = find_zone(zone, whole=True) if zone else None
    except ValueError as error:
        raise InputError(str(error), "--zone") from None
    if header_line is not None and header_line < 1:
        raise InputError("lines are counted from 1", "--header-line")
    return FileOptions(
        sheet=sheet,
        delimiter=delimiter and _DELIMITERS[delimiter],
        decimal_mark=decimal and {"point": ".", "comma": ","}[decimal],
        header_line=header_line,
        dates=dates,
        zone=found,
    )


with_table_options = _with_options(_table_options)


@with_table_options
def _spectrum_options(
    layout: Annotated[
        Literal["rows", "columns"] | None, _option("Whether each spectrum is a row or a column.")
    ] = None,
    axis_unit: Annotated[
        Literal["nm", "cm-1", "raman"] | None, _option("The unit of the spectra's axis.")
    ] = None,
    y_unit: Annotated[
        Literal["absorbance", "transmittance", "%transmittance", "reflectance", "%reflectance"]
        | None,
        _option("The unit of the spectra's values.", metavar="UNIT"),
    ] = None,
    *,
    options: FileOptions,
) -> FileOptions:
    return replace(
        options,
        layout=layout,
        axis_unit=RAMAN if axis_unit == "raman" else axis_unit,
        y_unit=y_unit,
    )


@with_table_options
def _log_options(
    renames: Annotated[
        list[str] | None,
        _option("Name a column or a series.", "--as", metavar="COLUMN=QUANTITY[:UNIT]"),
    ] = None,
    series: Annotated[
        list[str] | None, _option("Pick a sensor, where the log has several.", metavar="NAME")
    ] = None,
    time_column: Annotated[
        str | None, _option("The column of times.", "--time", metavar="COLUMN")
    ] = None,
    start: Annotated[str | None, _option("When a log in elapsed hours began.")] = None,
    every: Annotated[str | None, _option("The logger's interval, such as 15m.")] = None,
    hold: Annotated[
        bool | None, _option("Whether only changes were logged.", "--hold/--no-hold")
    ] = None,
    *,
    options: FileOptions,
) -> LogOptions:
    interval = duration_option(every, "--every") if every else None
    if interval is not None and interval <= 0:
        raise InputError("it must be longer than zero", "--every")
    return LogOptions(
        renames=renames or (),
        series=series or (),
        time=time_column,
        start=read_time(start, "--start", options.zone) if start else None,
        every=interval,
        hold=hold,
        file=options,
    )


with_spectrum_options = _with_options(_spectrum_options)
with_log_options = _with_options(_log_options)
