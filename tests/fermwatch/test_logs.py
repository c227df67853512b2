"""Made-up logs, in the shapes in which loggers and controllers save theirs."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fermwatch.replay.log import read_log
from fermwatch.replay.options import LogOptions
from fermwatch_device.errors import InputError
from fermwatch_device.files import FileOptions
from fermwatch_device.files.delimited import text
from rig.commands import fermwatch
from rig.zones import BERLIN, local_zone

START = datetime(2026, 3, 4, 20, tzinfo=UTC)  # a date that could have the month first
TIMES = [START + timedelta(minutes=15 * row) for row in range(40)]
CELSIUS = [2.5 + row / 4 for row in range(40)]
HOUR = timedelta(hours=1)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "log.csv"

    def read(content, *renames, local="UTC", units=None, file=None, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        options = LogOptions(renames, file=FileOptions(**file or {}), **options)
        with local_zone(local):
            return read_log(path, units or {"temperature": "°C", "ph": ""}, options)

    return read


def log(head, *rows, shift=0):
    """In a row, `t` is the time, `c` and `f` the temperature, `g` that with a decimal comma."""
    lines = [head] if head else []
    for n, (time, c) in enumerate(zip(TIMES, CELSIUS, strict=True)):
        t = time + shift * HOUR
        fields = {"n": n + 1, "t": t, "c": c, "f": round(c * 1.8 + 32, 2), "k": c + 273.15}
        fields |= {"g": str(c).replace(".", ","), "s": int(t.timestamp()), "ph": 4 + n / 100}
        lines += [row.format(state=("on", "off")[n % 2], **fields) for row in rows]
    return "\n".join(lines) + "\n"


def assert_right(found):
    assert found.times.tolist() == [time.timestamp() for time in TIMES]
    assert found.columns["temperature"] == pytest.approx(CELSIUS)
    assert found.every == 900


INFLUX = (
    "#group,false,false,true,true,false,false,true,true,true\n"
    "#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,double,string,string\n"
    "#default,_result,,,,,,,,\n,result,table,_start,_stop,_time,_value,_field,_measurement,brink"
)
RANGE = "2026-01-01T00:00:00.123456789Z,2026-06-01T00:00:00Z"
EXPORTS = {
    "HOBOware": log(
        '"Plot Title: brink 1"\n"#","Date Time, GMT-05:00","Temp, °F (LGR S/N: 1, SEN S/N: 1)",'
        '"Coupler Detached (LGR S/N: 1)","End Of File (LGR S/N: 1)"',
        "{n},{t:%m/%d/%y %I:%M:%S %p},{f},,",
        shift=-5,
    ).encode("cp1252"),
    "HOBOconnect": log(
        "#,Date-Time (EST),Ch: 1 - Temperature   (°C ),Dew Point (°C),Host Connected",
        "{n},{t:%m/%d/%Y %H:%M:%S},{c},1.0,",
        shift=-5,
    ),
    "HOBO with two columns of time": log(
        '#,Date,"Time, GMT+01:00","K-Type, °C"', "{n},{t:%y/%m/%d},{t:%T},{c}", shift=1
    ),
    "Tilt": log(
        "Timestamp,Timepoint,SG,Temp (°F),Color,Beer,Comment",
        "{t.month}/{t.day}/{t.year} {t:%-I:%M:%S %p},46085.8,1.010,{f},RED,Pils,",
    ),
    "Tilt, with the narrow space of newer phones": log(
        "Timestamp,Temp", '"{t.month}/{t.day}/{t.year}, {t:%-I:%M:%S}\u202f{t:%p}",{c}'
    ),
    "InfluxDB": log(INFLUX, f",,0,{RANGE},{{t:%FT%TZ}},{{c}},temperature,cellar,a")
    + "\n"
    + log(INFLUX, f",,1,{RANGE},{{t:%FT%TZ}},on,pump,cellar,a"),
    "InfluxDB 1": log("name,time,temperature", "cellar,{s}000000000,{c}"),
    "Grafana": log('sep=,\n"Time","brink 1"', "{t:%F %T},{f} °F"),
    "Grafana's series as rows": log("Series;Time;Value", '"temp";{s}000;{c}', '"rpm";{s}000;9'),
    "MFCS": log(
        "PDatTime;Age;JTEMP;TEMP;pH\n;;Value;Value;Value\n;(h);(°C);(°C);(pH)",
        "{t:%d.%m.%Y %T};0,5;1,0;{g};4,3",
    ).encode("cp1252"),
    "Excel's Unicode text": log("Zeit\tTemperatur in °C", "{t:%d.%m.%Y %H:%M}\t{g}")
    .replace("\n", "\r\n")
    .encode("utf-16"),
    "Pioreactor": log(
        "experiment,pioreactor_unit,timestamp,temperature_c", "e1,worker1,{t:%FT%T}.000000Z,{c}"
    ),
    "iButton": log(
        "1-Wire/iButton Part Number: DS1922L\nSample Rate,15,min\n\nDate/Time,Unit,Value",
        "{t:%d/%m/%y %I:%M:%S %p},F,{f}",
    ),
    "Campbell": log(
        '"TOA5","cellar","CR300","1"\n"TIMESTAMP","RECORD","Temp_Avg"\n'
        '"TS","RN","Deg F"\n"","","Avg"',
        '"{t:%F %T}",{n},{f}',
    ),
    "no leading zeros": log("time,tempF", "{t.year}-{t.month}-{t.day} {t.hour}:{t.minute}:0,{f}"),
    "the date command": log("when,beer_temp,room_temp", "{t:%a %b %e %T} CET 2026,{c},20", shift=1),
    "kelvin": log("ts,T [K],temp_k", "{t:%Y%m%d%H%M%S},1,{k}"),
    "a state that comes and goes": log("time,temperature,chiller", "{t:%F %T},{c},{state}"),
    "MFCS with a set point": log(
        "PDatTime;TEMP;TEMP\n;Setpoint;Value\n;(°C);(°C)", "{t:%d.%m.%Y %T};1,0;{g}"
    ),
    "JavaScript": log(
        "time,Temp (probe 1)", "{t:%a %b %d %Y %T} GMT+0100 (Central Time),{c}", shift=1
    ),
    "spaces": log("date time temp", "{t:%F %T} {c}"),
    "no colons": log("time,temp", "{t:%F_%H-%M-%S},{c}"),
    "MQTT": log("epoch,topic,payload", "{s},brink/temperature,{c}", "{s},brink/level,80"),
    "a last row that was cut off": log("time,temp", "{t:%F %T},{c}") + "2026-03-0",
    "a clock that was not set": log("time,temp\n1970-01-01 00:00:09,20", "{t:%F %T},{c}"),
    "a remark below": log("time,temperature", "{t:%F %T},{c}") + "End of data\n",
}


@pytest.mark.parametrize("name", EXPORTS)
def test_exports_as_they_are_saved(read, name):
    assert_right(read(EXPORTS[name]))


def test_a_workbook_with_a_day_and_a_clock_time(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes", "none"])
    book.active.append(["By", "nobody"])
    sheet = book.create_sheet("Data")
    sheet.append(["Datum", "Uhrzeit", "Temperatur [°C]"])
    for time, celsius in zip(TIMES, CELSIUS, strict=True):
        sheet.append([time.date(), time.time(), celsius])
    book.save(tmp_path / "log.xlsx")
    options = LogOptions(file=FileOptions(sheet="Data", zone=UTC))
    assert_right(read_log(tmp_path / "log.xlsx", {"temperature": "°C"}, options))


def test_a_log_with_no_header_is_read_by_the_numbers_of_its_columns(read):
    brewpi = log("", "{t:%b %d %Y %T};{c};2.00;null;1.50")
    with pytest.raises(InputError, match=r"no header.*--as 2=temperature"):
        read(brewpi)
    assert_right(read(brewpi, "2=temperature"))
    assert_right(read(log("", "{s},{c}"), "2=temperature"))
    assert_right(read(log("time,1,2", "{s},{c},0"), "1=temperature"))


def test_any_column_can_be_the_time(read):
    content = log("time,measured,temperature", "2026-01-01 00:00,{t:%F %T},{c}")
    assert_right(read(content, time="measured"))
    elapsed = "Time (min),temperature\n" + "".join(f"{15 * n},{c}\n" for n, c in enumerate(CELSIUS))
    with pytest.raises(InputError, match="--start"):
        read(elapsed)
    assert_right(read(elapsed, start=START.timestamp()))


@pytest.mark.parametrize(
    ("head", "row", "names"),
    [
        ("timestamp,pioreactor_unit,temperature_c", "{{t:%F %T}},{0},{1}", ("a", "b")),
        ("entity_id,state,last_changed", "sensor.{0}_temp,{1},{{t:%FT%TZ}}", ("a", "b")),
        (INFLUX, f",,0,{RANGE},{{{{t:%FT%TZ}}}},{{1}},temp,cellar,{{0}}", ("a", "b")),
        ("Timestamp,Temp,Color", "{{t:%F %T}},{1},{0}", ("RED", "BLUE")),
        ("time,Behälter,temp", "{{t:%F %T}},{0},{1}", ("Süd", "Nord")),
        ("time,fv,temp", "{{t:%F %T}},{0},{1}", ("1", "2")),
        ("time,batch,temp", "{{t:%F %T}},{0},{1}", ("B1", "B2")),
    ],
)
def test_sensors_are_never_merged(read, head, row, names):
    content = log(head, row.format(names[0], "{c}"), row.format(names[1], "9.0"))
    with pytest.raises(InputError, match=r"several series.*--series '(.*)'") as error:
        read(content)
    found = read(content, series=[error.value.cause.split("'")[-2]], hold=False)
    assert_right(found)


def test_sensors_one_after_another_are_not_merged_either(read):
    first = log("time,where,temp", "{t:%F %T},north,{c}")
    content = first + log("", "{t:%F %T},south,9")
    with pytest.raises(InputError, match=r"line 42: the time goes back.*--series"):
        read(content)
    assert_right(read(content, series=["north"]))
    assert_right(read(first + "".join(first.splitlines(keepends=True)[10:])))  # exports overlap


def test_sensors_with_no_names_are_not_merged(read):
    content = log("time,temp", "{t:%F %T},{c}", "{t:%F %T},20")
    with pytest.raises(InputError, match="as if of several sensors"):
        read(content)
    assert len(read(content, series=["all"]).times) == 80
    assert len(read(log("time,temp", "{t:%F %R},{c}", "{t:%F %R},{c}1")).times) == 80


def test_the_fields_of_a_long_table_become_columns(read):
    rows = [
        f",,0,{RANGE},{{t:%FT%TZ}},{value},{field},cellar,{brink}"
        for brink, field, value in (
            ("a", "temperature", "{c}"),
            ("b", "ph", 7),
            ("a", "ph", "{ph}"),
        )
    ]
    found = read(log(INFLUX, *rows))
    assert_right(found)
    assert found.columns["ph"] == pytest.approx(4 + np.arange(40) / 100)
    with pytest.raises(InputError, match="no series 'c'; it has temperature, cellar, a, ph, b"):
        read(log(INFLUX, *rows), series=["c"])


def test_several_columns_of_temperature_need_a_choice(read):
    content = log("time,Temp 1 (°C),Temp 2 (°C)", "{t:%F %T},9,{c}")
    with pytest.raises(InputError, match=r"several columns may be the temperature.*--as"):
        read(content)
    assert_right(read(content, "Temp 2=temperature"))


def test_home_assistant_logs_only_changes(read):
    states = {"00:00": 2.5, "00:05": 2.6, "00:10": 7.5, "03:00": "unavailable", "04:00": 2.5}
    rows = "".join(f"sensor.b,{state},2026-03-04T{at}:00.000Z\n" for at, state in states.items())
    found = read(f"entity_id,state,last_changed\n{rows}", "sensor.b=temperature")
    assert set(np.diff(found.times)) == {300}
    expected = [2.5, 2.6, *[7.5] * 34, *[np.nan] * 12, 2.5]
    assert np.array_equal(found.columns["temperature"], expected, equal_nan=True)
    assert "held until the next" in found.how


def test_a_dasgip_has_a_table_for_each_vessel(read):
    def track(n, *cells):
        head = f'"Timestamp";"Duration";"Unit {n}.T{n}.PV [°C]";"Unit {n}.T{n}.SP [°C]"'
        rows = (f'2026-03-04 20:0{m}:00; .001;{cell};""\n' for m, cell in enumerate(cells))
        return f'"[TrackData{n}]"\n{head};"Unit {n}.pH{n}.PV [pH]"\n{"".join(rows)}\n'

    settings = '"[Info]"\n"Product";"Timestamp"\n"A";2026-03-05 10:00:00\n\n"[TrackInfo]"\n'
    settings += '"Track";"x"\n' * 300 + "\n"
    events = '"[Events]"\n"Timestamp";"Text"\n2026-03-04 20:00:00;"a\nb"\n'
    content = settings + track(1, 30, '""', 31) + track(2, 37, '""', '""') + events
    with pytest.raises(InputError, match=r"TrackData1, TrackData2.*--series"):
        read(content)
    found = read(content.encode("cp1252"), series=["TrackData1"], local=BERLIN)
    assert found.columns["temperature"].tolist() == [30, 30, 31]
    assert found.times[0] == START.timestamp()
    assert read(content, "Unit 2.T2.PV=temperature").columns["temperature"].tolist() == [37] * 3


def autumn(minutes=10, zone="Europe/Berlin"):
    first = datetime(2026, 10, 24, 22, tzinfo=UTC)
    times = [first + timedelta(minutes=minute) for minute in range(0, 360, minutes)]
    lines = [f"{t.astimezone(ZoneInfo(zone)):%F %T},{n / 10}\n" for n, t in enumerate(times)]
    return [time.timestamp() for time in times], lines


@pytest.mark.parametrize("minutes", [1, 10, 30, 60])
@pytest.mark.parametrize("direction", [1, -1])
def test_the_hour_that_comes_twice(read, minutes, direction):
    times, lines = autumn(minutes)
    found = read("time,temp\n" + "".join(lines[::direction]), local=BERLIN)
    assert found.times.tolist() == times
    assert (np.diff(found.columns["temperature"]) > 0).all()


def test_that_hour_is_never_sorted_into_the_first(read):
    times, lines = autumn()
    with pytest.raises(InputError, match=r"line 20: the time goes back.*ambiguous.*--zone"):
        read("time,temp\n" + "".join(lines))
    zone = {"zone": ZoneInfo("Europe/Berlin")}
    assert read("time,temp\n" + "".join(lines), file=zone).times.tolist() == times
    assert read("Date-Time (CEST/CET),temp\n" + "".join(lines)).times.tolist() == times
    with pytest.raises(InputError, match=r"line 14.*ambiguous"):
        read("time,temp\n" + "".join(sorted(lines)), local=BERLIN)


@pytest.mark.parametrize("day", ["2026-03-29", "2026-10-25"])
def test_a_logger_that_ignores_summer_time(read, day):
    rows = "".join(f"{day} {minute // 60}:{minute % 60:02},2\n" for minute in range(0, 360, 10))
    found = read(f"time,temp\n{rows}", local=BERLIN)
    assert set(np.diff(found.times)) == {600}
    assert "ignores summer time" in found.how


@settings(max_examples=60, deadline=None)
@given(
    st.datetimes(datetime(2001, 1, 1), datetime(2031, 1, 1)),
    st.sampled_from(["%d/%m/%y", "%m/%d/%y", "%y/%m/%d", "%d.%m.%y", "%m-%d-%Y", "%d/%m/%Y"]),
    st.integers(2, 200),
)
def test_dates_are_read_rightly_or_called_ambiguous(read, start, form, count):
    start = start.replace(second=0, microsecond=0, tzinfo=UTC)
    times = [start + timedelta(minutes=37 * row) for row in range(count)]
    content = "time,temp\n" + "".join(f"{time:{form} %H:%M},2\n" for time in times)
    try:
        found = read(content)
    except InputError as error:
        assert "is ambiguous" in str(error)
        assert (times[-1].date() - start.date()).days < 2 or times[-1].month != start.month
        found = read(content, file={"dates": form[1::3].lower()})
    assert found.times.tolist() == [time.timestamp() for time in times]


def test_error_values_are_no_readings_in_any_unit(read):
    cells = ["36.5", "-196.6", "999", "-999", "185", "85", "unavailable", "Error", "#DIV/0!", ""]
    rows = "".join(f"2026-03-04 20:0{n},{cell},{n * 3}\n" for n, cell in enumerate(cells))
    found = read(f"time,Temp (°F) c:1,pH\n{rows}")
    assert np.flatnonzero(np.isfinite(found.columns["temperature"])).tolist() == [0, 5]
    assert np.flatnonzero(np.isfinite(found.columns["ph"])).tolist() == [0, 1, 2, 3, 4]
    assert "in °F, without 4 error values" in found.how


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (log("time,temp", "{t:%F %T},{k}"), "none of its values lies within -100 to 200 °C"),
        (log("time,temp (mV)", "{t:%F %T},{c}"), "'mV' is no unit of temperature"),
        (log("time,temp", "{t:%F %T},{c} °C", "{t:%F %T},{f} °F"), "line 3.*is not a number"),
        (log("time,glucose (mg/L)", "{t:%F %T},{c}"), "in mg/L, but glucose is in g/L"),
        (log("when,temp", "soon,{c}"), "no `time` column: name it with --time"),
        ("time,temp\n2026-03-04 20:00,2\n2026-03-04 25:00,2\n", "line 3.*not a date and time"),
    ],
)
def test_what_cannot_be_right_is_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, units={"temperature": "°C", "glucose": "g/L"})


def test_a_unit_that_was_assumed_is_doubted_when_the_values_suggest_another(read):
    assert "may be °F" not in read(log("time,temp", "{t:%F %T},{c}")).how
    fahrenheit = log("time,temp", "{t:%F %T},{f}")
    with pytest.raises(InputError, match=r"states no unit, and values around 45\.3 may be °F"):
        read(fahrenheit)
    assert_right(read(fahrenheit, "temp=temperature:°F"))


def test_a_power_cut_leaves_nuls_and_half_a_row(read):
    lines = log("time,Temp (°C)", "{t:%F %T},{c}").splitlines(keepends=True)
    lines[9] = "2026-03-04 21:50:00,1" + "\0" * 300 + lines[9]
    found = read("".join(lines) + "\0" * 4096)
    assert_right(found)
    assert "Left out '2026-03-04 21:50:00,1': NULs" in found.how


def test_bursts_set_the_pace_and_outages_do_not(read):
    def every(seconds):
        return read("time,temp\n" + "".join(f"{1_772_000_000 + s},2\n" for s in seconds)).every

    assert every(900 * burst + 10 * n for burst in range(6) for n in range(4)) == 870
    assert every(60 * m + n for m in (0, 8, 28, 40, 70, 85) for n in (0, 5, 10)) == 890
    assert every([*range(0, 3600, 60), *range(40_000, 43_600, 60)]) == 60
    assert every(s + n for s in (0, 9000, 30_000, 90_000) for n in range(0, 600, 60)) == 60


def test_batches_are_no_bursts_and_may_not_overlap(read):
    def batches(**days):
        rows = (
            f"{1_772_000_000 + 86_400 * day + 60 * n},{name},{day + n}\n"
            for name, day in days.items()
            for n in range(30)
        )
        return "time,batch,temp\n" + "".join(rows)

    assert read(batches(a=0, b=7, c=14, d=21)).every == 60
    with pytest.raises(InputError, match="line 62: batches b and c cover the same time"):
        read(batches(a=0, b=7, c=7.0001))
    assert read(batches(a=0, b=7, c=7.0001), series=["a", "c"]).batches == ["a"] * 30 + ["c"] * 30


def test_a_long_log_is_read_alike_in_any_block(read, monkeypatch):
    """Long enough for the table of repeated numbers, and with rows of all kinds."""
    values = np.random.default_rng(0).integers(-500, 9000, 140_000) / 1000
    seconds = np.arange(len(values)) * 20 + int(START.timestamp())
    stamps = np.datetime_as_string(seconds.astype("datetime64[s]"))
    lines = [f"{stamp},{value},\n" for stamp, value in zip(stamps, values.tolist(), strict=True)]
    lines[70_001] = lines[70_001][:-1] + '"Süd, a\nb"\n\n'
    monkeypatch.setattr(text, "BLOCK", 300_000)
    found = read(("time,temp,note\n" + "".join(lines)).encode("cp1252"))
    assert np.array_equal(found.times, seconds)
    assert np.array_equal(found.columns["temperature"], values)


def test_the_command_says_how_it_read_the_log_and_takes_options(tmp_path):
    content = log("made up\nwhen;brink;T", "{t:%d/%m/%y %T};a;{f}", "{t:%d/%m/%y %T};b;35", shift=1)
    (path := tmp_path / "log.csv").write_text(content)
    options = "--as T=temperature:°F --series a --time when --zone UTC+1 --dates dmy --every 10m"
    options += " --delimiter semicolon --decimal point --header-line 2"
    done = fermwatch("replay", path, "--kind", "storage", *options.split())
    assert done.stderr.splitlines()[0] == (
        "Read log.csv as text with semicolons, header in line 2; time from 'when', day first, "
        "UTC+01:00; temperature from 'T' of a in °F; a reading every 10 min"
    )
    assert "2026-03-04 21:45:00  temperature_high" in done.stdout


def test_a_batch_may_be_named_in_only_its_first_row(read):
    names = {0: "A", 25: "B"}
    rows = (f"{t.isoformat()},{names.get(row, '')},3.{row}\n" for row, t in enumerate(TIMES))
    assert read("time,batch,temperature\n" + "".join(rows)).batches == ["A"] * 25 + ["B"] * 15
