"""`fermwatch-train fis`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from fermwatch_device.errors import InputError
from fermwatch_export.cli import tables
from fermwatch_export.cli.reading import FileOptions, table_from, with_table_options
from fermwatch_export.cli.shared import Destination, Renames, Seed, Simulated, blaming, tell


class Method(StrEnum):
    AUTO = "auto"
    ANFIS = "anfis"
    LINEAR = "linear"
    QUADRATIC = "quadratic"


@with_table_options
def fis(
    table: tables.Rows,
    inputs: tables.Inputs,
    target: Annotated[str, Option(metavar="COL", help="The column to predict.")],
    output: Destination,
    method: Annotated[
        Method, Option(help="auto: ANFIS, unless a linear or quadratic model validates better.")
    ] = Method.AUTO,
    order: Annotated[int, Option(min=0, max=1, help="Rules give 0: a constant, 1: a plane.")] = 0,
    functions: Annotated[
        str | None,
        Option(metavar="N[,N]", help="Membership functions an input. Default: cross-validated."),
    ] = None,
    two_stage: Annotated[
        bool | None,
        Option("--two-stage/--one-stage", help="A curve an input first. Default: for a cross."),
    ] = None,
    rules: Annotated[
        Path | None, Option(help="A rule table to keep. Only the functions are learnt.")
    ] = None,
    span: Annotated[
        list[str] | None,
        Option(metavar="INPUT=LO:HI", help="What the labels of --rules cover. Default: the data."),
    ] = None,
    loose: Annotated[
        bool, Option("--loose", help="With --rules: functions stay in order, but may not overlap.")
    ] = False,
    group: tables.Group = None,
    valid: tables.Valid = None,
    renames: Renames = None,
    seed: Seed = 0,
    simulated: Simulated = False,
    *,
    options: FileOptions,
) -> None:
    """Learn fuzzy rules from a table, by ANFIS."""
    from fermwatch_device.files import read_table
    from fermwatch_export.export import check_destination
    from fermwatch_export.fis.report import sections
    from fermwatch_export.fis.rules import read_rules
    from fermwatch_export.fis.training import Recipe, or_simpler, train
    from fermwatch_export.tabular.experiment import select

    check_destination(output, table, rules)
    validity = tables.validity(valid)
    spans = dict(tables.setting("--span", text, "ph=3:12", (2,)) for text in span or [])
    columns = tables.listed(inputs)
    shaped = bool(order or functions or rules or span or loose or two_stage is not None)
    if shaped and method in (Method.LINEAR, Method.QUADRATIC):
        raise InputError("it has no rules, so leave out their options", place=f"--method {method}")
    with blaming(table):
        data = select(
            table_from(table, options),
            columns,
            [target],
            renames=renames or [],
            group=group,
            simulated=simulated,
            validity=validity,
        )
        tell(data.notes)
        if method in (Method.LINEAR, Method.QUADRATIC):
            tables.train_polynomial(data, method, seed, output)
            return
        given = read_rules(read_table(rules), data.inputs, data.outputs[0]) if rules else None
        counts = _counts(functions, len(columns)) if functions else None
        system, trained = train(data, Recipe(order, counts, two_stage, given, spans, loose, seed))
    if method == Method.AUTO and not shaped:
        trained = or_simpler(trained)
    tables.save_with_report(trained, lambda model: sections(system, data, model), output)


def _counts(text: str, inputs: int) -> tuple[int, ...]:
    try:
        counts = tuple(map(int, tables.listed(text)))
    except ValueError:
        raise InputError("write it as 5, or as 5,3", place=f"--functions {text}") from None
    return counts * inputs if len(counts) == 1 else counts
