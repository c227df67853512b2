import json
from datetime import UTC, datetime, timedelta

import pytest

from rig.commands import fermwatch
from rig.core import PROBES, configure

START = datetime(2027, 1, 20, tzinfo=UTC)


def chiller_fails(minute):
    """Simulated: 2.5 °C, and from hour 20 on warming by 0.3 K/h."""
    return 2.5 + 0.02 * (minute % 3 - 1) + 0.3 * max(0, minute / 60 - 20)


def write(path, header, row, minutes=range(28 * 60)):
    rows = (row(START + timedelta(minutes=minute), chiller_fails(minute)) for minute in minutes)
    path.write_text("\n".join([header, *rows]))
    return path


def raised(log, *options):
    lines = fermwatch("replay", log, *(options or ("--kind", "storage")), "--json").stdout
    alarms = [json.loads(line) for line in lines.splitlines()]
    return {a["alarm"]: a for a in alarms if a["state"] == "UNACK"}


def hour(alarm):
    return (datetime.fromisoformat(alarm["ts"]) - START) / timedelta(hours=1)


def test_drift_speaks_long_before_the_limit(tmp_path):
    log = write(tmp_path / "log.csv", "time,temperature", "{:%FT%TZ},{:.3f}".format)
    alarms = raised(log)
    assert list(alarms) == ["temperature_drift", "temperature_high"]
    assert hour(alarms["temperature_high"]) == pytest.approx(25 + 10 / 60, abs=0.08)
    assert 20 < hour(alarms["temperature_drift"]) < 22.5
    assert "K/h: reaches 4 °C in about" in alarms["temperature_drift"]["message"]
    assert "2 raised" in fermwatch("replay", log, "--kind", "storage").stdout


def test_a_log_as_a_logger_saves_it(tmp_path):
    def row(time, celsius):
        fahrenheit = 185 if time.minute == 7 else celsius * 1.8 + 32  # 85 °C: a DS18B20's reset
        return f"{time:%d.%m.%Y %H:%M}Z;{fahrenheit:.3f}".replace(".", ",").replace(",", ".", 2)

    newest_first = reversed(range(28 * 60))
    alarms = raised(write(tmp_path / "log.csv", "Zeit;Temp (°F)", row, newest_first))
    assert list(alarms) == ["temperature_drift", "temperature_high"]
    assert hour(alarms["temperature_high"]) == pytest.approx(25 + 10 / 60, abs=0.08)


def test_a_users_own_settings_and_a_gap(tmp_path):
    config = configure(tmp_path, PROBES + 'limits.temperature = { high = 3.4, delay = "0s" }')
    minutes = [*range(60), *range(600, 28 * 60)]
    log = write(tmp_path / "log.csv", "time,T1", "{:%FT%TZ},{:.3f}".format, minutes)
    assert "--as" in fermwatch("replay", log, "--config", config.path, code=2).stderr
    alarms = raised(log, "--config", config.path, "--vessel", "v", "--as", "T1=temperature")
    assert {name: round(hour(alarm), 1) for name, alarm in alarms.items()} == {
        "log_failure": 1.1,
        "temperature_high": pytest.approx(23, abs=0.11),
    }


def test_a_column_that_was_not_recognised_is_pointed_out(tmp_path):
    def row(time, celsius):
        return f"{time:%FT%TZ},{celsius * 1.8 + 32:.3f},4.2"

    log = write(tmp_path / "log.csv", "time,T1,pH", row, [*range(60), *range(67, 120)])
    assert "has no temperature" in fermwatch("replay", log, "--kind", "storage").stderr
    assert list(raised(log, "--kind", "storage", "--as", "T1=temperature:°F")) == ["log_failure"]


def test_a_vessel_with_no_limits_is_not_passed_off_as_quiet(tmp_path):
    log = write(tmp_path / "log.csv", "time,temperature", "{:%FT%TZ},{:.3f}".format, range(20))
    assert "has no limits" in fermwatch("replay", log, "--kind", "fermenter").stdout
    assert "has no limits" not in fermwatch("replay", log, "--kind", "storage").stdout
