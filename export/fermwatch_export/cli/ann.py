"""`fermwatch-train ann`."""

from enum import StrEnum
from typing import Annotated

from typer import Option

from fermwatch_export.cli import tables
from fermwatch_export.cli.reading import FileOptions, table_from, with_table_options
from fermwatch_export.cli.shared import Destination, Renames, Seed, Simulated, blaming, tell


class Method(StrEnum):
    AUTO = "auto"
    ENSEMBLE = "ensemble"
    LINEAR = "linear"
    QUADRATIC = "quadratic"
    PAPER = "paper"
    ANN1 = "ann1"
    ANN2 = "ann2"
    ANN3 = "ann3"
    ANN4 = "ann4"


@with_table_options
def ann(
    table: tables.Rows,
    inputs: tables.Inputs,
    target: Annotated[str, Option(metavar="COL[,COL]", help="The columns to predict.")],
    output: Destination,
    method: Annotated[
        Method,
        Option(help="auto: the ensemble, unless a linear or quadratic model validates better."),
    ] = Method.AUTO,
    epochs: Annotated[
        int | None,
        Option(min=1, max=100_000, help="In place of a preset's own; for the ensemble, the most."),
    ] = None,
    categorical: Annotated[
        str | None, Option(metavar="A,B", help="Inputs whose numbers are only names.")
    ] = None,
    group: tables.Group = None,
    valid: tables.Valid = None,
    renames: Renames = None,
    seed: Seed = 0,
    simulated: Simulated = False,
    *,
    options: FileOptions,
) -> None:
    """Train neural networks on a table of numbers and categories."""
    from fermwatch_export.export import check_destination
    from fermwatch_export.tabular.experiment import select
    from fermwatch_export.tabular.polynomial import or_simpler
    from fermwatch_export.tabular.responses import sections

    check_destination(output, table)
    validity = tables.validity(valid)
    with blaming(table):
        data = select(
            table_from(table, options),
            tables.listed(inputs),
            tables.listed(target),
            renames=renames or [],
            categorical=tables.listed(categorical),
            group=group,
            simulated=simulated,
            validity=validity,
        )
        tell(data.notes)
        if method in (Method.LINEAR, Method.QUADRATIC):
            tables.train_polynomial(data, method, seed, output)
            return
        # Only now, as torch takes seconds to load and a slip in the table should not wait for it.
        from fermwatch_export.ann import ensemble, presets

        if method == Method.AUTO:
            trained = or_simpler(ensemble.train(data, seed, epochs), "the network")
        elif method == Method.ENSEMBLE:
            trained = ensemble.train(data, seed, epochs)
        else:
            trained = presets.train(data, method.value, seed, epochs)
    tables.save_with_report(trained, lambda model: sections(data, model), output)
