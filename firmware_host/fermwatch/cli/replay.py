"""`fermwatch replay`."""

import sys
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from fermwatch.cli.arguments import typed_property
from fermwatch.cli.reading import with_log_options
from fermwatch.contract.messages import Alarm, AlarmState, Kind
from fermwatch.replay.options import LogOptions
from fermwatch_device.errors import InputError


@with_log_options
def replay(
    log: Annotated[Path, typer.Argument(help="A table: `time`, then a column for each quantity.")],
    kind: Annotated[
        Kind | None, typer.Option(help="Try the defaults of this kind of vessel.")
    ] = None,
    config: Annotated[Path | None, typer.Option(help="Try the settings in this config.")] = None,
    vessel: Annotated[str | None, typer.Option(help="Which vessel, if it has several.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="A message a line.")] = False,
    everything: Annotated[
        bool, typer.Option("--all", help="With --json: every message, not only alarms.")
    ] = False,
    properties: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A property of every batch in the log."),
    ] = None,
    table: Annotated[
        Path | None, typer.Option(help="Write the values, formulas included, to this CSV file.")
    ] = None,
    lab: Annotated[
        Path | None, typer.Option(help="With --table: a row for each sample in this sheet.")
    ] = None,
    *,
    options: LogOptions,
) -> None:
    """Run a recorded log through a vessel, and print the alarms that it would have raised."""
    from fermwatch.config.loading import default_vessel, load_config
    from fermwatch.daemon.setup import wire_vessel
    from fermwatch.replay import playing
    from fermwatch.replay.pieces import read_in_pieces

    if bool(kind) == bool(config):
        raise InputError("give either --kind, or --config with --vessel")
    if everything and not as_json:
        raise InputError("it needs --json", "--all")
    if properties and not config:
        raise InputError("it needs --config, since only formulas and models use it", "--set")
    if lab and not table:
        raise InputError("it needs --table", "--lab")
    inputs = [path.resolve() for path in (log, lab, config) if path]
    if table and (as_json or table.resolve() in inputs):
        raise InputError("name a new file, and leave out --json", "--table")
    if config:
        node = load_config(config)
        name = vessel or (next(iter(node.vessels)) if len(node.vessels) == 1 else "")
        if name not in node.vessels:
            raise InputError(f"choose one with --vessel: {', '.join(node.vessels)}", config)
        given = node.vessels[name].properties | dict(map(typed_property, properties or []))
        settings = msgspec.structs.replace(node.vessels[name], properties=given)
        wiring = wire_vessel(node, name, settings, {})
    else:
        name, settings, wiring = vessel or str(kind), default_vessel(str(kind)), None
    pieces = read_in_pieces(log, playing.wanted_units(settings, wiring), options, settings)
    print(next(iter(pieces)).how, file=sys.stderr)
    if table:
        from fermwatch.replay.table import write_table

        moments = playing.moments(pieces, name, settings, wiring)
        rows, notes = write_table(table, moments, pieces, lab, options.file)
        for note in notes:
            print(note, file=sys.stderr)
        print(f"Wrote {rows} rows to {table}")
        return
    messages = playing.replay(pieces, name, settings, wiring, everything)
    if as_json:
        encode = msgspec.json.Encoder().encode
        sys.stdout.buffer.writelines(encode(message) + b"\n" for message in messages)
        return
    raised = 0
    for alarm in (message for message in messages if isinstance(message, Alarm)):
        raised += alarm.state is AlarmState.UNACK
        if alarm.state in (AlarmState.UNACK, AlarmState.RTNUN):
            print(_row(alarm))
    print(f"{raised} raised. Times are UTC, and nobody acknowledges in a replay")
    in_force = wiring.settings if wiring else settings
    if not in_force.limits and not in_force.drift:
        print("The vessel has no limits, so no value can be too high or low. Set some in --config")


def _row(alarm: Alarm) -> str:
    what = f"{alarm.priority:7}{alarm.message}" if alarm.active else "over"
    return f"{alarm.ts[:10]} {alarm.ts[11:19]}  {alarm.alarm:24}{what}"
