"""Made-up logs that could be misread with no word: each is read rightly, or refused."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from fermwatch.config.loading import default_vessel
from fermwatch.replay.log import read_log
from fermwatch.replay.options import LogOptions
from fermwatch_device.errors import InputError
from fermwatch_device.files import FileOptions
from rig.commands import fermwatch
from rig.zones import local_zone

TIMES = [datetime(2026, 6, 10, 13, tzinfo=UTC) + timedelta(hours=3 * n) for n in range(40)]
CELSIUS = [12 + n % 4 / 10 for n in range(40)]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "log.csv").write_text(content)
        with local_zone("UTC"):
            return read_log(
                tmp_path / "log.csv", {"temperature": "°C", "ph": ""}, LogOptions(**options)
            )

    return read


def log(head, row, hours=0):
    """In a row, `t` is the time, `s` that in seconds, `c` and `f` the temperature."""
    rows = (
        row.format(t=t + timedelta(hours=hours), s=t.timestamp(), c=c, f=round(c * 1.8 + 32, 2))
        for t, c in zip(TIMES, CELSIUS, strict=True)
    )
    return "\n".join([head, *rows, ""])


def assert_right(found):
    assert found.times.tolist() == [time.timestamp() for time in TIMES]
    assert found.columns["temperature"] == pytest.approx(CELSIUS)


@pytest.mark.parametrize(
    ("head", "row", "hours"),
    [
        ("Date,Time,AM/PM,Temp", "{t:%m/%d/%Y,%I:%M,%p},{c}", 0),
        ("Date,Time,,Temp", "{t:%m/%d/%Y,%I:%M,%p},{c}", 0),
        ("time,temp,by", "{t:%F %R},{c},PM", 0),
        ("Date,Heure,Temp", "{t:%F,%R},{c}", 0),
        ("Day,Time,Temp", "{t:%F,%R},{c}", 0),
        ("Zeit;Temp", "{t:%d.%m.%Y %R} Uhr;{c}", 0),
        ("time,timezone,temp", "{t:%F %R},America/Chicago,{c}", -5),
        ("time,timezone,temp", "{t:%FT%RZ},America/Chicago,{c}", 0),
        ("Time zone: UTC-05:00\ntime,temp", "{t:%F %R},{c}", -5),
        ("Time zone: UTC-05:00\ntime (UTC),temp", "{t:%F %R},{c}", 0),
        ("time,temp", "{s:.18e},{c}", 0),
    ],
)
def test_every_part_of_a_time_counts(read, head, row, hours):
    assert_right(read(log(head, row, hours)))


def test_a_column_of_zones_may_change(read):
    found = read("time,tz,temp\n2026-10-25 02:30,CEST,3\n2026-10-25 02:00,CET,4\n")
    assert found.times.tolist() == [
        datetime(2026, 10, 25, *clock, tzinfo=UTC).timestamp() for clock in ((0, 30), (1, 0))
    ]


@pytest.mark.parametrize(
    ("head", "row", "message"),
    [
        ("Date,Hour,Temp", "{t:%F},{t.hour},{c}", "no hour"),
        ("time,temp", "{t:%T},{c}", "has no day"),
        ("time,temp", "{s:.5E},{c}", "lost its last digits"),
        ("time,temp", "{t:%y%m%d%H%M},{c}", "years ahead"),
    ],
)
def test_times_that_say_too_little_are_refused(read, head, row, message):
    with pytest.raises(InputError, match=message):
        read(log(head, row))


def test_dates_that_excel_swapped_up_to_the_twelfth_are_refused(read):
    def mixed(early):
        rows = (t.strftime(early if t.day <= 12 else "%d/%m/%Y %R") + ",3\n" for t in TIMES)
        return "time,temp\n" + "".join(rows)

    assert read(mixed("%Y-%m-%d %R")).times.tolist() == [time.timestamp() for time in TIMES]
    with pytest.raises(InputError, match="swapped"):
        read(mixed("%Y-%d-%m %R"))


def test_a_mistyped_year_is_pointed_out(read):
    found = read(log("time,temp", "{t:%F %R},{c}").replace("2026-06-11 01", "2062-06-11 01"))
    assert "line 41 and line 6, so check their dates" in found.how


def test_joined_exports_with_different_headers_are_refused_as_that(read):
    with pytest.raises(InputError, match=r"line 42.*a second header"):
        read(log("time,temp °C", "{t},{c}") + log("time,temp °F", "{t},{f}", 200))


def test_a_set_point_or_a_voltage_is_no_reading(read):
    found = read(log("Zeit;Solltemperatur (°C);Isttemperatur (°C);pH mV", "{t};3;{c};12"))
    assert_right(found)
    assert "ph" not in found.columns
    with pytest.raises(InputError, match="no values for temperature"):
        read(log("Zeit;Solltemperatur (°C);Istwert", "{t};3;{c}"))


def test_a_unit_above_the_header_counts(read):
    assert_right(read(log("Unit: Fahrenheit\ntime,temp", "{t},{f}")))


def test_a_whole_number_that_seldom_changes_names_no_sensor(read):
    assert_right(read(log("time,battery,temp", "{t},99,{c}").replace(",99,", ",100,", 3)))


@pytest.mark.parametrize("row", ["{t},{c:.2f}", "{t};{c:.2f}", "{t},{c:.2f},4.4"])
def test_a_last_row_that_stops_inside_a_number_is_left_out(read, row):
    whole = log("time,temp,ph".replace(",", row[3]), row).rstrip()
    whole = whole.replace(".", ",") if ";" in row else whole
    assert_right(read(whole))
    for digits in (1, 2, 3, 4):
        found = read(whole[: whole.rindex("12") + digits])
        assert found.columns["temperature"] == pytest.approx(CELSIUS[:-1])
        assert "still being written" in found.how


def test_a_short_last_number_stays_where_others_are_as_short(read):
    content = log("time,temp", "{t},{c:g}") + "2026-06-16 00:00:00+00:00,12"
    assert read(content).columns["temperature"][-1] == 12


@pytest.mark.parametrize("header", ["Time", "Elapsed", "Elapsed time (h:mm:ss)"])
def test_elapsed_hours_minutes_and_seconds_count_from_the_start(read, header):
    rows = [f"{3 * n}:00:00,{c}" for n, c in enumerate(CELSIUS)]
    content = "\n".join([f"{header},Temp", *rows, ""])
    assert_right(read(content, start=TIMES[0].timestamp()))
    with pytest.raises(InputError, match="Give that with --start"):
        read(content)


def test_times_of_day_do_not_count_from_a_start(read):
    with pytest.raises(InputError, match="has no day"):
        read("Time,Temp\n14:00:00,12\n15:00:00,12.1\n", start=TIMES[0].timestamp())
    found = read("Date,Time,Temp\n2026-06-11,00:00:00,12\n2026-06-11,01:00:00,12.1\n", start=1e9)
    assert found.times[0] == datetime(2026, 6, 11, tzinfo=UTC).timestamp()


def test_an_option_that_has_no_effect_is_named(read, tmp_path):
    content = log("time,temperature", "{t:%Y-%m-%d %H:%M},{c}")
    found = read(content, start=1e9, file=FileOptions(sheet="June"))
    assert_right(found)
    assert "--start is not used" in found.how
    assert "--sheet is not used" in found.how
    refused = fermwatch(
        "replay", tmp_path / "log.csv", "--kind", "storage", "--every", "0s", code=2
    )
    assert "--every" in refused.stderr


def steady(level, header="time,temp", more=""):
    rows = (f"{time:%FT%TZ},{level + n % 4 / 10}{more}\n" for n, time in enumerate(TIMES))
    return f"{header}\n{''.join(rows)}"


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("storage", steady(36)),
        ("fermenter", steady(68)),
        ("fermenter", steady(34, "time,temp,sg", ",1.010")),
    ],
)
def test_values_with_no_unit_that_fit_fahrenheit_are_refused(tmp_path, kind, content):
    (path := tmp_path / "log.csv").write_text(content)
    units, vessel = {"temperature": "°C", "gravity": "°P"}, default_vessel(kind)
    with pytest.raises(InputError, match=r"states no unit.*--as 'temp=temperature:°F'"):
        read_log(path, units, LogOptions(), vessel)
    as_written = read_log(path, units, LogOptions(["temp=temperature:°C"]), vessel)
    assert as_written.columns["temperature"].min() >= 34


def test_celsius_is_assumed_for_a_culture_and_where_fahrenheit_would_be_ice(read):
    assert "°C was assumed, but values around 37.2 may be °F" in read(steady(37.05)).how
    warmed_up = steady(60).replace(",60.0", ",20.0")
    assert read(warmed_up).columns["temperature"][:2].tolist() == [20, 60.1]


@pytest.mark.parametrize(
    "content", [("time,temp", "{t:%F %T} IST,{c}"), ("time (IST),temp", "{t:%F %T},{c}")]
)
def test_a_name_that_several_zones_have_is_not_guessed(read, content):
    with pytest.raises(InputError, match=r"IST may be .*Europe/Dublin.*--zone"):
        read(log(*content, hours=1))
    found = read(log(*content, hours=1), file=FileOptions(zone=ZoneInfo("Europe/Dublin")))
    assert found.times[0] == TIMES[0].timestamp()


def test_a_table_takes_no_lab_sample_of_another_batch(tmp_path):
    (path := tmp_path / "log.csv").write_text("time;temp;batch\n2026-06-10 13:00;12;A\n")
    (lab := tmp_path / "lab.csv").write_text("batch,hours,biomass\nB,0,7\nA,0,2\n")
    table = tmp_path / "table.csv"
    options = "--kind", "fermenter", "--delimiter", "semicolon"  # which is not the sheet's
    fermwatch("replay", path, *options, "--lab", lab, "--table", table)
    assert [line.split(",")[1:4] for line in table.read_text().splitlines()[1:]] == [
        ["A", "0.0", "2.0"]
    ]


def test_the_start_is_in_the_zone_that_is_given(tmp_path):
    (path := tmp_path / "log.csv").write_text("hours,temp\n0,12\n1,12\n")
    options = "--kind", "fermenter", "--start", "2026-06-10 13:00", "--zone", "UTC+9"
    fermwatch("replay", path, *options, "--table", table := tmp_path / "table.csv")
    assert table.read_text().splitlines()[1].startswith("2026-06-10T04:00")


def test_a_spectrum_is_no_log(read):
    with pytest.raises(InputError, match="it holds spectra"):
        read("##TITLE=a\n##JCAMP-DX=4.24\n##XYPOINTS=(XY..XY)\n900,1\n902,2\n##END=\n")


def test_replay_refuses_what_it_would_otherwise_get_wrong(tmp_path):
    (path := tmp_path / "log.csv").write_text(steady(36))
    assert "may be °F" in fermwatch("replay", path, "--kind", "storage", code=2).stderr
    ignored = fermwatch("replay", path, "--kind", "fermenter", "--set", "og=12", code=2)
    assert "--set: it needs --config" in ignored.stderr
    (config := tmp_path / "fermwatch.toml").write_text("")
    overwriting = fermwatch("replay", path, "--config", config, "--table", config, code=2)
    assert "name a new file" in overwriting.stderr
