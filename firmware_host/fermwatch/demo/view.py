"""The demo's screen, which fits a terminal of 80 by 24."""

import time

from rich.console import Group
from rich.rule import Rule
from rich.table import Table
from rich.text import Text

from fermwatch.client.fleet import STANDING, Fleet, abnormal_alarms
from fermwatch.client.place import Place
from fermwatch.contract.messages import Growth, Verdict
from fermwatch.dashboard.wording import harvest, interval, status_word
from fermwatch.demo.story import Story, plant_clock, shown
from fermwatch.spelling import FITNESS, title

BARS = "▁▂▃▄▅▆▇█"
ROOMY = 28  # lines of a terminal that has room for an empty one after each vessel


def screen(fleet: Fleet, story: Story, heading: str, hints: list[str], height: int) -> Group:
    rows: list[Text | Table | Rule] = [Rule(Text(heading, "bold"), style="dim", align="left")]
    used = 2 + len(hints)
    for vessel in sorted(fleet.vessels(), key=lambda vessel: vessel.name or ""):
        rows += [_heading(vessel), _readings(vessel, story)]
        used += 1 + len(vessel.readings)
        if height >= ROOMY:
            rows.append(Text())
            used += 1
    log = [
        _line((plant_clock(line.t), "dim"), f" {line.vessel:9} ", (line.text, line.style))
        for line in list(story.lines)[-max(height - used, 1) :]
    ]
    return Group(*rows, *log, Rule(style="dim"), *map(_line, hints))


def sparkline(hourly: dict[int, float | None]) -> str:
    """A bar for each hour. Changes of under a tenth of the value stay small, as noise should."""
    values = [value for value in hourly.values() if value is not None] or [0.0]
    low = min(values)
    span = max(max(values) - low, abs(low) / 10, 1e-9)
    top = len(BARS) - 1
    every = (hourly.get(hour) for hour in range(max(hourly, default=-1) + 1))
    return "".join("·" if v is None else BARS[round((v - low) / span * top)] for v in every)


def _line(*parts: str | tuple[str, str]) -> Text:
    return Text.assemble(*parts, no_wrap=True, overflow="ellipsis")


def _heading(vessel: Place) -> Text:
    growth, verdict = vessel.get("growth", Growth), vessel.get("verdict", Verdict)
    answer = harvest(growth, time.time())[0] if growth else ""
    if verdict:
        answer = FITNESS[verdict.verdict if vessel.current("verdict", time.time()) else "unknown"]
    alarms = [title(a.alarm) for _, a in abnormal_alarms(vessel) if a.state in STANDING]
    return _line(
        (vessel.name or "", "bold"),
        (f"  {vessel.batch.batch}  " if vessel.batch else "  between batches  ", "dim"),
        f"{answer}  " if answer and vessel.batch else "",
        (f" ALARM {', '.join(alarms)} " if alarms else "", "bold white on red"),
    )


def _readings(vessel: Place, story: Story) -> Table:
    table = Table.grid(padding=(0, 1))
    for width in (17, 8, 21, 24):
        table.add_column(width=width, no_wrap=True)
    for reading in vessel.readings:
        fresh = vessel.current(f"reading/{reading.quantity}", time.time())
        status = status_word(reading) if fresh else "Stale"
        table.add_row(
            f"  {title(reading.quantity)}",
            Text(shown(reading) if fresh else "—", "bold"),
            Text(status, "yellow") if status else Text(interval(reading), "dim"),
            Text(sparkline(story.hourly.get((vessel.name, reading.quantity), {})), "cyan"),
        )
    return table
