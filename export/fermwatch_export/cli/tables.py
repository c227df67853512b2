"""What the commands for tabular models share: options, and writing a model with its report."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from fermwatch_device.errors import InputError
from fermwatch_export.cli.shared import tell

if TYPE_CHECKING:
    from fermwatch.models.card import Condition
    from fermwatch.models.runner import Model
    from fermwatch.report.page import Html
    from fermwatch_export.tabular.experiment import Experiment
    from fermwatch_export.tabular.trained import Trained

Rows = Annotated[Path, Argument(metavar="TABLE", help="A row for each measurement.")]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A model file, or builtin:NAME.")]
Inputs = Annotated[str, Option(metavar="A,B", help="The columns of conditions.")]
Group = Annotated[
    str | None, Option(metavar="COL", help="A column, such as the crop, to hold out by.")
]
Valid = Annotated[
    list[str] | None,
    Option(
        metavar="QUANTITY=LO:HI[:TIME]",
        help="What the trial held steady, as in temperature=2:4. "
        "A batch that leaves it for TIME (2h) gets no more values.",
    ),
]


def listed(text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def setting(option: str, text: str, form: str, counts: tuple[int, ...]) -> tuple[str, list[float]]:
    """NAME=1:2 as its name and its numbers, the first two of which must not fall."""
    name, _, rest = text.partition("=")
    try:
        numbers = [float(part) for part in rest.split(":")]
    except ValueError:
        numbers = []
    rising = len(numbers) < 2 or numbers[0] < numbers[1]
    if len(numbers) not in counts or not rising or not all(map(math.isfinite, numbers)):
        raise InputError(f"write it as {form}", place=f"{option} {text}")
    return name.strip(), numbers


def validity(texts: list[str] | None) -> "list[Condition]":
    from fermwatch.models.card import Condition
    from fermwatch_device.durations import HOUR, parse_duration
    from fermwatch_device.files import quantity_name

    conditions = []
    for text in texts or []:
        span, _, time = text.rpartition(":") if text.count(":") > 1 else (text, "", "2h")
        name, (low, high) = setting("--valid", span, "temperature=2:4 or temperature=2:4:6h", (2,))
        try:
            hours = parse_duration(time) / HOUR
        except ValueError as error:
            raise InputError(str(error), place=f"--valid {text}") from None
        conditions.append(Condition(quantity_name(name), low, high, hours))
    return conditions


def save_with_report(
    trained: "Trained", sections: "Callable[[Model], list[Html]]", path: Path
) -> None:
    from fermwatch_export.tabular.model_file import save

    model = save(trained, path)
    report_on(trained, model, sections(model), path)


def train_polynomial(data: "Experiment", method: str, seed: int, path: Path) -> None:
    from fermwatch_export.tabular import polynomial
    from fermwatch_export.tabular.responses import sections

    trained = polynomial.train(data, "linear" if method == "linear" else "quadratic", seed=seed)
    save_with_report(trained, lambda model: sections(data, model), path)


def report_on(trained: "Trained", model: "Model", sections: "list[Html]", path: Path) -> None:
    from fermwatch_export.tabular.report import SIMULATED, cautions, write_report

    write_report(trained, model, sections, report := path.with_suffix(".html"))
    tell([*([SIMULATED] if trained.experiment.simulated else []), *cautions(model.card)])
    for output in model.card.outputs:
        figures = output.validation
        error = f"{figures['rmse']:.3g} {output.unit}".rstrip()
        print(
            f"{output.name}: held-out RMSE {error}, MRE {figures['mre_percent']:.1f} % "
            f"(linear: {figures['linear_rmse']:.3g}, {figures['linear_mre_percent']:.1f} %)"
        )
    print(f"Wrote {path} and {report}")
