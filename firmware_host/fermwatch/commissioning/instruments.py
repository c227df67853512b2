"""Says of each instrument whether it works, and how to mend it."""

import os
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fermwatch.commissioning.finding import Finding, Result
from fermwatch.commissioning.sampling import first_samples
from fermwatch.config.node import Config
from fermwatch.contract.messages import Health
from fermwatch.core.wiring import Wiring
from fermwatch_device.acquisition import Key, by_port, ports_in_use
from fermwatch_device.discovery import users
from fermwatch_device.driver import Details
from fermwatch_device.durations import spoken
from fermwatch_device.identify import PORTS_AT_ONCE, other_baud
from fermwatch_device.instrument import Instrument, SerialInstrument
from fermwatch_device.samples import Fault, Reading, Sample, Spectrum
from fermwatch_device.status import Status


def try_instruments(
    config: Config, wirings: Mapping[str, Wiring], health: Health | None, wait: float
) -> tuple[dict[Key, Finding], dict[Key, Sample]]:
    findings = _occupied(config.instruments, health)
    free = {key: one for key, one in config.instruments.items() if key not in findings}
    samples, details = first_samples(free, wirings, config.state_dir, wait)
    for key, instrument in free.items():
        result, detail = _judge(instrument, samples.get(key), details[key], wait)
        findings[key] = Finding("/".join(key), result, detail)

    def diagnose(group: dict[Key, Instrument]) -> None:
        for key, instrument in group.items():
            if "baud rate" in findings[key].detail and (baud := other_baud(instrument)):
                detail = f"It answers at {baud} baud: set baud = {baud}"
                findings[key] = Finding("/".join(key), "failed", detail)

    with ThreadPoolExecutor(PORTS_AT_ONCE) as pool:
        list(pool.map(diagnose, by_port(free)))
    return findings, samples


def _occupied(instruments: Mapping[Key, Instrument], health: Health | None) -> dict[Key, Finding]:
    """A running daemon is not disturbed: it is asked."""
    running = {(one.vessel, one.instrument): one for one in (health.instruments if health else ())}
    local_ports = {
        key: one.connection()
        for key, one in instruments.items()
        if isinstance(one, SerialInstrument) and "://" not in one.port
    }
    in_use, findings = users(local_ports.values()), {}
    for key, one in instruments.items():
        subject, local = "/".join(key), key in local_ports
        programs = in_use[local_ports[key]] if local else []
        busy = programs or ports_in_use({key: one})
        barred = Path(one.connection()).exists() and not os.access(one.connection(), os.W_OK)
        if key in running and (busy or barred or not local):
            status, reason = running[key].status, running[key].reason or "it works"
            findings[key] = Finding(subject, _result(status), f"The running daemon says: {reason}")
        elif busy:
            who = ", ".join(programs) or "another program"
            findings[key] = Finding(subject, "failed", f"Its port is in use by {who}: stop that")
    return findings


def _judge(
    instrument: Instrument, sample: Sample | None, details: Details, wait: float
) -> tuple[Result, str]:
    match sample:
        case None if details.get("dropped_bytes") or details.get("dropped_lines"):
            return "failed", (
                f"Bytes arrived, but no whole spectrum in {spoken(wait)}: "
                "check the sender's baud rate and format, or give it longer with --wait"
            )
        case None if waiting := details.get("waiting"):
            return "warning", f"{waiting}. For a slow device, give it longer with --wait"
        case None:
            return "warning", f"Nothing came in {spoken(wait)}: give it longer with --wait"
        case Fault():
            return _result(sample.status), sample.reason
        case Spectrum(doubt=str(doubt)):
            return "warning", doubt
        case Spectrum(axis=axis):
            span = f", {axis.points[0]:.6g} to {axis.points[-1]:.6g} {axis.unit}" if axis else ""
            return "ok", f"{len(sample.values)} points{span}".rstrip()
    kept = [one for one in sample if instrument.rename.get(one.quantity) != ""]
    worst = _worst(_result(reading.status) for reading in kept)
    described = [_describe(instrument, reading) for reading in kept]
    if waiting := details.get("waiting"):
        return _worst([worst, "warning"]), "; ".join([*described, str(waiting)])
    return worst, "; ".join(described)


def _describe(instrument: Instrument, reading: Reading) -> str:
    name = instrument.rename.get(reading.quantity, reading.quantity)
    unit = instrument.scaled_units()[reading.quantity]
    value = "" if reading.value is None else f" {reading.value:g} {unit}".rstrip()
    return f"{name}{value} ({reading.reason})" if reading.reason else f"{name}{value}"


def _result(status: Status) -> Result:
    if status is Status.NORMAL:
        return "ok"
    return "failed" if status is Status.FAILURE else "warning"


def _worst(results: Iterable[Result]) -> Result:
    return max(results, key=("ok", "warning", "failed").index, default="ok")
