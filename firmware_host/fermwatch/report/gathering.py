"""What a node gives from its history for reports and downloads."""

import csv
import io
import math
from contextlib import suppress
from itertools import pairwise
from statistics import median

from msgspec.structs import replace

from fermwatch.contract.messages import Alarm, AlarmState, epoch_seconds, timestamp
from fermwatch.contract.queries import Csv, CsvResult, Period, PeriodResult, Report, TrendResult
from fermwatch.report.batch import batch_report
from fermwatch.report.times import find_zone
from fermwatch.scale import Scale
from fermwatch.store.history import History
from fermwatch.store.tables import history_csv
from fermwatch.store.trends import GAP
from fermwatch_device.errors import InputError

MOST_RECORDS = 20_000  # in one answer, which then stays under a broker's 16 MB
CSV_PIECE = 2**19  # characters, past which the rest is left to the next query
POINTS = 500  # at which a vessel is looked at, to see whether it had values
MILLISECOND = 0.001


def gather(query: Report | Period | Csv, now: float, history: History) -> object:
    if isinstance(query, Report):
        vessel, zone = query.vessel or "", None
        with suppress(InputError):  # the report names the zone that it uses
            zone = find_zone(query.zone)
        named = (batch for batch in history.batches(vessel) if batch.id == query.batch)
        batch = next(named, None) or history.batch(vessel, query.batch)
        return batch_report(history, batch, now, zone, Scale(query.fahrenheit))
    start, end = query.start.timestamp(), query.end.timestamp() if query.end else now
    if isinstance(query, Csv):
        return _csv(history, query.vessel, start, end)
    result = period(history, start, end)
    if len(result.alarms) + len(result.events) + len(result.verdicts) > MOST_RECORDS:
        raise InputError(f"It has over {MOST_RECORDS} records in that time: choose a shorter one.")
    return result


def period(history: History, start: float, end: float) -> PeriodResult:
    result, infos = PeriodResult(), history.infos("*")
    present_run = infos[-1][1].epoch if infos else None
    for vessel in (None, *history.vessels()):
        result.alarms += _alarms(history, vessel, start, end)
        for ts, event in history.events(vessel):
            # An event that is stamped as it happens has the time that the history has put right.
            entered = ts if event.entered == event.ts else epoch_seconds(event.entered)
            if start <= entered <= end:
                result.events.append(replace(event, ts=timestamp(ts), entered=timestamp(entered)))
        if vessel is None:
            continue
        verdicts = history.verdicts(vessel, start, end)
        result.verdicts += [replace(v, ts=timestamp(ts), vessel=vessel) for ts, v in verdicts]
        info = history.infos(vessel)[-1][1]
        # A set point or an output goes on while every probe is dead.
        watched = (about.quantity for about in info.quantities if about.role == "value")
        trends = (history.trend(vessel, quantity, start, end, POINTS) for quantity in watched)
        share, gaps = max((_coverage(trend, start, end) for trend in trends), default=(0.0, []))
        if not share and info.epoch != present_run:  # it left the config before the span
            result.alarms = [alarm for alarm in result.alarms if alarm.vessel != vessel]
            continue
        result.watched[vessel] = share
        result.gaps[vessel] = [(timestamp(first), timestamp(last)) for first, last in gaps]
        if info.simulated:
            result.simulated.append(vessel)
    return result


def _alarms(history: History, vessel: str | None, start: float, end: float) -> list[Alarm]:
    """Changes within the span, after those that led to each alarm's state at its start."""
    before: dict[str, list[Alarm]] = {}
    within = []
    for ts, message in history.alarms(vessel, -math.inf, end):
        alarm = replace(message, ts=timestamp(ts))
        if ts >= start:
            within.append(alarm)
        elif alarm.active or alarm.state is AlarmState.RTNUN:
            before.setdefault(alarm.alarm, []).append(alarm)
        else:
            before[alarm.alarm] = [alarm]
    return [*(alarm for own in before.values() for alarm in own), *within]


def _coverage(
    trend: TrendResult, start: float, end: float
) -> tuple[float, list[tuple[float, float]]]:
    """The share of the span that has values, and each stretch that has none."""
    points = list(zip(trend.t, trend.mean, strict=True))
    steps = [b - a for (a, one), (b, other) in pairwise(points) if None not in (one, other)]
    longest = max(steps, default=0)
    valued = [start, *(t for t, mean in points if mean is not None), end]
    unnoticed = GAP * max(median(steps or [0]), (end - start) / POINTS)
    gaps = [(a, b) for a, b in pairwise(valued) if b - a > unnoticed]
    return min((sum(steps) + longest) / max(end - start, MILLISECOND), 1.0), gaps


def _csv(history: History, vessel: str | None, start: float, end: float) -> CsvResult:
    """Each piece of `history_csv` ends with all the rows of its last millisecond."""
    pieces = history_csv(history, vessel, start, end, newline="\r\n")
    header, rows = next(pieces), ""
    for piece in pieces:
        rows += piece
        if len(rows) >= CSV_PIECE:
            *_, last = csv.reader(io.StringIO(piece, newline=""))
            after = epoch_seconds(last[0]) + MILLISECOND
            return CsvResult(header, rows, timestamp(after + MILLISECOND / 10))
    return CsvResult(header, rows, None)
