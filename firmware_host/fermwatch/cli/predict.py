"""`fermwatch predict`: a model on files."""

import csv
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, TextIO

import typer

from fermwatch.cli.reading import with_spectrum_options
from fermwatch.models.estimate import Estimate
from fermwatch.models.runner import Model, load_model
from fermwatch.models.table_rows import predict_table
from fermwatch_device.errors import InputError
from fermwatch_device.files import FileOptions, Table, read_blocks
from fermwatch_device.files.reading import spectrum_files
from fermwatch_device.files.spreadsheet import safe_cell
from fermwatch_device.saving import replacing
from fermwatch_device.status import Status

COLUMNS = ("id", "quantity", "value", "lower", "upper", "status", "reason")
_SPECTRAL_BLOCK, _TABLE_BLOCK = 2**17, 2**13  # cells; each row's estimates take about 1 kB
_LARGE_ALLOCATION = 8 * 2**20  # bytes, which are never touched
Results = tuple[list[str], list[list[Estimate]]]  # ids, and the estimates for each


@with_spectrum_options
def predict(
    model: Annotated[str, typer.Argument(help="A model file, or builtin:beta-glucosidase.")],
    files: Annotated[list[Path], typer.Argument(help="Tables, spectrum files or folders of them.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the CSV here, not to stdout.")
    ] = None,
    *,
    options: FileOptions,
) -> None:
    """Run a model on files, and print CSV: a row for each sample and quantity."""
    _keep_freed_memory()
    loaded = load_model(model)
    paths = [path for one in files for path in (spectrum_files(one) if one.is_dir() else [one])]
    if not loaded.align:
        options = replace(options, layout="rows")
    with _opened(output, [Path(model), *paths]) as file, ThreadPoolExecutor(1) as reader:
        _write(loaded, _results(loaded, paths, set(files), options, reader), file)
    if loaded.card.data == "simulated":
        print(f"{model} was trained on simulated data: so are these values", file=sys.stderr)


def _keep_freed_memory() -> None:
    """glibc keeps up to twice the largest allocation that was freed (mallopt(3)).

    Otherwise it gives each block's memory back and asks for it again, which costs a tenth more.
    """
    bytes(_LARGE_ALLOCATION)


@contextmanager
def _opened(output: Path | None, inputs: Iterable[Path]) -> Iterator[TextIO]:
    if output is None:
        stdout = sys.stdout.fileno()
        with open(stdout, "w", encoding="utf-8", errors="replace", closefd=False) as file:
            yield file
        return
    if output.exists() and any(path.exists() and output.samefile(path) for path in inputs):
        raise InputError("this is one of the inputs: choose another name for the output", output)
    with replacing(output) as draft, draft.open("w", encoding="utf-8", errors="replace") as file:
        yield file


def _write(model: Model, results: Iterable[Results], file: TextIO) -> None:
    writer = csv.writer(file, lineterminator="\n")
    for index, (ids, estimates) in enumerate(results):
        if not index:  # only now, so that a bad first file leaves no output
            writer.writerow(COLUMNS)
        for name, found in zip(map(safe_cell, ids), estimates, strict=True):
            for output, one in zip(model.card.outputs, found, strict=True):
                figures = map(_figure, (one.value, one.lower, one.upper))
                reason = safe_cell(one.reason) if one.reason else ""
                writer.writerow((name, output.name, *figures, one.status, reason))


def _figure(number: float | None) -> str:
    """Seven digits, as the history keeps of a model's value."""
    return "" if number is None else f"{number:.7}"


def _results(
    model: Model, paths: list[Path], named: set[Path], options: FileOptions, reader: Executor
) -> Iterator[Results]:
    """A bad file that was not `named`, but lies in a folder, gets a row and stops no other.

    How a file was read is said once for all the files that were read alike.
    """
    told = set()
    cells = _SPECTRAL_BLOCK if model.align else _TABLE_BLOCK
    for path in paths:
        try:
            for table in _read_ahead(read_blocks(path, cells, options), reader):
                if table.description not in told:
                    told.add(table.description)
                    print(table.how, file=sys.stderr)
                yield table.ids, predict_table(model, table)
                while table.notes:
                    print(f"{path}: {table.notes.pop(0)}", file=sys.stderr)
        except InputError as error:
            if path in named:
                raise
            yield [path.name], [model.withhold(Status.FAILURE, str(error))]


def _read_ahead(tables: Iterator[Table], reader: Executor) -> Iterator[Table]:
    """The next block is read while the graph runs, since onnxruntime lets go of the GIL."""
    table = next(tables, None)
    while table is not None:
        following = reader.submit(next, tables, None)
        yield table
        table = following.result()
