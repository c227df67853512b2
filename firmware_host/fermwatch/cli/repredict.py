"""`fermwatch repredict`: another model over a past batch."""

import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated

import typer

from fermwatch.cli.arguments import VesselArgument
from fermwatch.cli.history import Output, newline_for, write_csv
from fermwatch.cli.remote import ConfigOption, find_config
from fermwatch.config.vessel import VesselSettings
from fermwatch.contract.messages import Batch, Reading, epoch_seconds
from fermwatch.core.lab.chart import Point, one_for_each_sample, rms
from fermwatch.models.runner import load_model
from fermwatch.report.repredicting import repredict as predictions
from fermwatch.store.folder import check_output
from fermwatch.store.history import History, open_history, pairing_window, span
from fermwatch.store.tables import rows_csv
from fermwatch_device.errors import InputError
from fermwatch_device.files.spreadsheet import safe_cell

COLUMNS = ("time", "quantity", "value", "lower", "upper", "unit", "status", "reason")
Values = dict[str, list[tuple[float, float]]]  # times and values, by quantity


def repredict(
    vessel: VesselArgument,
    model: Annotated[str, typer.Argument(help="A model file.")],
    batch: Annotated[str | None, typer.Option(help="Default: the latest.")] = None,
    output: Output = None,
    config: ConfigOption = None,
) -> None:
    """Predict a past batch again with another model, and score that against the lab."""
    node, loaded = find_config(config), load_model(model)
    check_output(output, node)
    settings = node.vessels.get(vessel, VesselSettings())
    values: Values = defaultdict(list)
    with open_history(node.state_dir) as stored:
        stored.quantities(vessel)
        if not (batches := [stored.batch(vessel, batch)] if batch else stored.batches(vessel)):
            raise InputError(f"{vessel} has had no batch")
        rows = _rows(predictions(stored, batches[-1], settings, loaded), values)
        try:
            write_csv(rows_csv(rows, newline_for(output)), output)
        except ValueError as error:
            raise InputError(str(error), model) from None
        for each in loaded.card.outputs:
            score = _score(stored, batches[-1], each.name, values, pairing_window(settings))
            print(f"{each.name}: {score}", file=sys.stderr)
    if loaded.card.data == "simulated":
        print(f"{model} was trained on simulated data: so are these values", file=sys.stderr)


def _rows(readings: Iterator[Reading], values: Values) -> Iterator[Sequence[object]]:
    """Also collects the values."""
    number = 0
    for number, each in enumerate(readings, 1):
        if number == 1:
            yield COLUMNS
        if each.value is not None:
            values[each.quantity].append((epoch_seconds(each.ts), each.value))
        figures = (None if x is None else f"{x:.7g}" for x in (each.value, each.lower, each.upper))
        unit, reason = safe_cell(each.unit), safe_cell(each.reason or "")
        yield each.ts, each.quantity, *figures, unit, each.status, reason
    if not number:
        raise InputError("the history holds nothing from that batch that the model could take")


def _nearest(values: list[tuple[float, float]], time: float, within: float) -> float | None:
    """`values` are in order of time."""
    after = bisect_left(values, (time,))
    around = [(abs(t - time), value) for t, value in values[max(after - 1, 0) : after + 1]]
    return min(around)[1] if around and min(around)[0] <= within else None


def _score(history: History, batch: Batch, quantity: str, values: Values, within: float) -> str:
    if not values[quantity]:
        return "the model gave no value in this batch. The column `reason` says why"
    points, before = [], {}  # this model's errors, and those of the values at the time
    for time, event in history.events(batch.vessel, *span(batch)):
        if (event.kind, event.quantity) == ("lab", quantity) and event.value is not None:
            value = _nearest(values[quantity], time, within)
            if value is not None:
                points.append(point := Point(time, value - event.value, value, False))
                if event.predicted is not None:
                    before[point.at, point.error] = event.predicted - event.value
    errors = [(p.error, before.get((p.at, p.error))) for p in one_for_each_sample(points)]
    if both := [(new, old) for new, old in errors if old is not None]:
        new, old = (rms(column) for column in zip(*both, strict=True))
        return f"RMSE {new:.3g}, against {old:.3g} at the time, on the same {len(both)} lab results"
    if errors:
        return f"RMSE {rms([new for new, _ in errors]):.3g} on {len(errors)} lab results"
    return "no lab result of this batch has a prediction"
