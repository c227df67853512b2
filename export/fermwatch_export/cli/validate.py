"""`fermwatch-train validate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fermwatch_device.errors import InputError
from fermwatch_export.cli.reading import (
    FileOptions,
    Start,
    samples_from,
    table_from,
    with_spectrum_options,
)
from fermwatch_export.cli.shared import AsJson, blaming, tell
from fermwatch_export.cli.spectra import Lab
from fermwatch_export.cli.tables import ModelFile

if TYPE_CHECKING:
    from fermwatch.models.runner import Model
    from fermwatch_export.spectra.validation import Validation


@with_spectrum_options
def validate(
    model: ModelFile,
    table: Annotated[Path, Argument(help="New samples with their lab values.")],
    target: Annotated[
        str | None,
        Option(metavar="COL", help="The lab values, if named otherwise than in training."),
    ] = None,
    confirm: Annotated[
        Path | None,
        Option(metavar="FILE", help="If it passes, write the model here, no longer provisional."),
    ] = None,
    lab: Lab = None,
    start: Start = None,
    as_json: AsJson = False,
    *,
    options: FileOptions,
) -> None:
    """Test a model of any family against new lab values: bias, SEP, RMSEP, slope and RPD."""
    import msgspec
    import onnx

    from fermwatch.models.runner import load_model, model_path
    from fermwatch_export.export import check_destination, with_card, write
    from fermwatch_export.spectra import validation

    loaded, path = load_model(model), model_path(model)
    if confirm:
        check_destination(confirm, path, table, lab)
    with blaming(table):
        if lab and not loaded.align:
            raise InputError("a table model takes its inputs and lab values from one table")
        rows = (
            samples_from(table, options, lab, start) if loaded.align else table_from(table, options)
        )
        results = validation.validate(loaded, rows, target)
    for result in results:
        if as_json:
            print(msgspec.json.encode(result).decode())
        else:
            _show(loaded, result)
    if confirm:
        with blaming(confirm):
            card = validation.confirmed(loaded.card, results)
        write(with_card(onnx.load_model_from_string(path.read_bytes()), card), confirm)
        tell([*card.notes[len(loaded.card.notes) :], f"Wrote {confirm}"])


def _show(loaded: "Model", result: "Validation") -> None:
    from fermwatch_export.spectra.validation import objections

    tell(result.left_out)
    found = result.statistics
    [output] = (one for one in loaded.card.outputs if one.name == result.quantity)
    rows = [
        (
            "Samples",
            found.samples,
            f"{result.warned} rows warned of, {result.rejected} rejected",
        ),
        ("RMSEP", found.rmsep, f"the card says {output.validation['rmse']:.3g}"),
        (
            "Bias",
            found.bias,
            f"prediction minus lab; t = {found.bias_t:.2f}, limit {found.bias_limit:.2f}",
        ),
        ("SEP", found.sep, f"limit {result.sep_limit:.3g}"),
        (
            "Slope",
            found.slope,
            f"lab on prediction; t = {found.slope_t:.2f}, limit {found.slope_limit:.2f}",
        ),
        ("Intercept", found.intercept, ""),
        ("R²", found.r2, ""),
        ("RPD", found.rpd, "deviation of the lab values over SEP"),
        ("Covered", result.covered, "share of lab values within their 95 % intervals"),
    ]
    print(f"{output.name} {output.unit}".rstrip(), "by", loaded.source)
    for name, value, remark in rows:
        print(f"{name:10}{value:10.4g}  {remark}".rstrip())
    print("", *result.findings or ["Bias, slope and SEP pass their tests."], sep="\n")
    if output.provisional and (reasons := objections(result)):
        print(f"The model stays provisional: {'; '.join(reasons)}.")
    elif output.provisional:
        print("This bears out the provisional model. --confirm FILE writes a copy that says so.")
