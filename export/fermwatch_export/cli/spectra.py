"""`fermwatch-train spectra`, and the options that the other spectral commands share."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fermwatch_device.errors import InputError
from fermwatch_export.cli.reading import FileOptions, Start, samples_from, with_spectrum_options
from fermwatch_export.cli.shared import (
    Destination,
    Renames,
    Seed,
    Simulated,
    blaming,
    progress,
    tell,
)
from fermwatch_export.cli.tables import Valid, listed, validity

if TYPE_CHECKING:
    from fermwatch.models.runner import Model
    from fermwatch_device.files import Table
    from fermwatch_export.spectra.dataset import Choice, Dataset

NO_TEMPERATURE = (
    "The model does not check the temperature, and a broth that is a little warmer or colder can "
    "pass as NORMAL with a wrong value. State the samples' range with --valid temperature=LO:HI."
)


class Method(StrEnum):
    AUTO = "auto"
    PAPER = "paper"
    GMR = "gmr"
    PLS = "pls"
    CARS_PLS = "cars-pls"


Tables = Annotated[
    list[Path],
    Argument(metavar="TABLE...", help="Spectra with their lab values, or folders of spectra."),
]
Group = Annotated[
    str | None,
    Option(metavar="COL", help="The batch column, if not `batch`. Whole batches are held out."),
]
Spans = Annotated[
    list[str] | None,
    Option("--range", metavar="LO:HI", help="Use this part of the axis. It may be repeated."),
]
Probes = Annotated[
    list[str] | None,
    Option("--inputs", metavar="A,B", help="Probe readings, such as temperature, to use as well."),
]
Lab = Annotated[Path | None, Option(help="A lab sheet to join to the spectra, by name or time.")]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A spectral model.")]


@with_spectrum_options
def spectra(
    tables: Tables,
    target: Annotated[list[str], Option(metavar="A,B", help="The columns of lab values.")],
    output: Destination,
    group: Group = None,
    spans: Spans = None,
    probes: Probes = None,
    method: Annotated[Method, Option(help="A blend, or a single method.")] = Method.AUTO,
    components: Annotated[int | None, Option(help="For pls: use exactly this many.")] = None,
    pretreatment: Annotated[
        str | None, Option(metavar="STEPS", help="For pls: such as none, snv, d1 or snv+d2:15.")
    ] = None,
    valid: Valid = None,
    lab: Lab = None,
    start: Start = None,
    renames: Renames = None,
    seed: Seed = 0,
    simulated: Simulated = False,
    *,
    options: FileOptions,
) -> None:
    """Calibrate a model on spectra and lab values."""
    from fermwatch_export.export import check_destination
    from fermwatch_export.spectra.calibration import calibrate
    from fermwatch_export.spectra.dataset import Choice
    from fermwatch_export.spectra.findings import cautions, is_useless, suspects, verdict
    from fermwatch_export.spectra.methods import find_method
    from fermwatch_export.spectra.model_file import Analyte
    from fermwatch_export.spectra.report import SIMULATED, save_with_report

    check_destination(output, *tables, lab)
    conditions = validity(valid)
    try:
        chosen = find_method(method, components, pretreatment)
    except ValueError as error:
        raise InputError(str(error)) from None
    choice = Choice(target, group, spans or (), probes or (), renames or ())
    analytes, lines = [], [SIMULATED] if simulated else []
    for data in read_datasets(tables, choice, lab, start, options):
        name = data.output.name
        with blaming(tables[0]):
            calibration = calibrate(data.training, chosen, seed, partial(progress, label=name))
        tell(f"Suspect, but kept: {line}" for line in suspects(calibration, data))
        if output.exists() and is_useless(calibration):
            cause = f"the new model is too poor to use ({name}: RMSEP {calibration.error:.3g})"
            raise InputError(
                f"not replaced: {cause}. Choose another name to see its report", output
            )
        analytes.append(Analyte(calibration, data))
        lines += [*verdict(calibration, data), *cautions(calibration, data)]
    checked = [one.quantity for one in conditions]
    checked += [one.quantity for one in analytes[0].data.probes]
    if "temperature" not in checked:
        lines.append(NO_TEMPERATURE)
    save_with_report(analytes, output, simulated, conditions)
    print(*lines, f"Wrote {output} and {output.with_suffix('.html')}", sep="\n")


def read_datasets(
    paths: Sequence[Path],
    choice: "Choice",
    lab: Path | None,
    start: str | None,
    options: FileOptions,
) -> "list[Dataset]":
    """Says how the tables were read, and what was left out.

    Among several tables, the lab sheet is for those that have no lab values of their own.
    """
    from fermwatch_device.files import read_samples
    from fermwatch_export.spectra.dataset import batch_column, select
    from fermwatch_export.spectra.training_set import check

    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError("a table is named twice")
    tables = []
    for path in paths:
        alone = read_samples(path, options=options) if lab and len(paths) > 1 else None
        has_own = alone is not None and alone.find_any(_columns(choice.targets, [alone]))
        tables.append(samples_from(path, options, None if has_own else lab, start))
    with blaming(paths[0]):
        targets, probes = _columns(choice.targets, tables), _columns(choice.probes, tables)
        if not targets:
            raise InputError("name a column", place="--target")
        group = choice.group or batch_column(tables)
        datasets = select(tables, replace(choice, targets=targets, probes=probes, group=group))
        tell(dict.fromkeys(line for data in datasets for line in data.left_out))
        for data in datasets:
            try:
                check(data.training)
            except InputError as error:
                place = f"for {data.output.column}" if len(datasets) > 1 else ""
                raise InputError(error.cause, place=place) from None
    return datasets


def load_spectral(reference: str) -> "Model":
    from fermwatch.models.runner import load_model

    model = load_model(reference)
    if not model.align:
        raise InputError("this model does not take spectra", reference)
    return model


def _columns(texts: Sequence[str], tables: "Sequence[Table]") -> list[str]:
    """Commas part the names, unless a header has them, as `2,3-butanediol` does."""
    names: list[str] = []
    for text in texts:
        names += [text] if any(table.find(text) for table in tables) else listed(text)
    return names
