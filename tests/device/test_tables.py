"""Tables as people save them."""

import csv
import hashlib
import io
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fermwatch_device.errors import InputError
from fermwatch_device.files import parse_time, quantity_name, read_blocks, read_table
from fermwatch_device.files.cells import texts
from fermwatch_device.files.delimited import rows
from fermwatch_device.files.numbers import to_numbers
from fermwatch_device.files.spreadsheet import safe_cell
from fermwatch_device.files.times import to_times
from rig.zones import BERLIN, local_zone


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "t.csv"

    def read(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path)

    return read


WIDE = "id,od,1100,1102.5,1105\na,1.5,0.1,0.2,0.3\nb,2,-0.4,0.5,0.6\nc,3,1,2,3\n"
GERMAN = WIDE.replace(",", ";").replace(".", ",")


@pytest.mark.parametrize(
    "content",
    [
        WIDE,
        GERMAN,
        f"Gärung, März;;;;\n;;;;\n{GERMAN};;;;\n".encode("cp1252"),
        WIDE.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        WIDE + "\x1a",
        "\ufeff" + WIDE.replace("\n", "\r\n"),
        WIDE.replace("\n", "\r").rstrip(),
        WIDE.replace(",", "\t"),
        WIDE.replace(",", ", "),
        WIDE.replace(",", ",\xa0"),
        WIDE.replace("\n", ",\n"),
        f"sep=,\nOperator:,Ann\n# exported by hand\n\n{WIDE}\nMean,2.2,0.2,0.9,1.3\n\n",
        WIDE.replace("\nb", "\n\nid,od,1100,1102.5,1105\nb"),
        WIDE.replace("\na", "\n,(AU),AU,AU,AU\na"),
        WIDE.replace("-0.4", "−.4").replace("0.5", "+5E-1"),
        GERMAN.replace("11", "1\u202f1"),
        "\n".join('"' + line.replace(";", '","') + '"' for line in GERMAN.splitlines()),
        ",OD (-),1105 nm,1102.5 nm,1100 nm\na,1.5,0.3,0.2,0.1\nb,2,0.6,0.5,-0.4\nc,3,3,2,1\n",
        "1100,1102.5,1105,od,Sample\n0.1,0.2,0.3,1.5,a\n-0.4,0.5,0.6,2,b\n1,2,3,3,c\n",
        "1100,od,1105,1102.5,id\n0.1,1.5,0.3,0.2,a\n-0.4,2,0.6,0.5,b\n1,3,3,2,c\n",
    ],
)
def test_every_way_of_saving_gives_the_same_table(read, content):
    table = read(content)
    assert table.ids == ["a", "b", "c"]
    assert table.numbers("od").tolist() == [1.5, 2, 3]
    assert table.axis.points.tolist() == [1100, 1102.5, 1105]
    assert table.spectra.tolist() == [[0.1, 0.2, 0.3], [-0.4, 0.5, 0.6], [1, 2, 3]]


def test_whole_numbers_before_a_comma_and_a_space_have_no_decimal_comma(read):
    table = read("ph, od, t\n4, 30, 0.5\n4, 40, 1\n4.5, 50, 2\n")
    assert table.numbers("od").tolist() == [30, 40, 50]


def test_a_row_of_units_may_repeat_the_headers(read):
    assert read("dose (%),days\n%,h\n1,2\n3,4\n").columns == ("dose (%)", "days (h)")


POINTS = "".join(f"{4000 + 4 * i}.5,0.{i + 10}\n" for i in range(20))


@pytest.mark.parametrize(
    ("content", "unit", "y_unit"),
    [
        (POINTS, "", ""),
        (POINTS.replace(",", "   "), "", ""),
        (POINTS.replace(",", ";").replace(".", ","), "", ""),
        ("".join(reversed(POINTS.splitlines(True))), "", ""),
        ("V1,V2\n" + POINTS, "", ""),
        ("Sample 7\n\nWavenumber,%T\n" + POINTS + "End\n", "cm-1", "%transmittance"),
        ("Wellenlänge,Extinktion\nnm,AU\n" + POINTS, "nm", "absorbance"),
        (
            "Abs,cm⁻¹\n" + "".join(f"0.{i + 10},{4000 + 4 * i}.5\n" for i in range(20)),
            "cm-1",
            "absorbance",
        ),
    ],
)
def test_two_columns_are_one_spectrum(read, content, unit, y_unit):
    table = read(content)
    assert (table.ids, table.axis.unit, table.y_unit) == (["t.csv"], unit, y_unit)
    assert table.axis.points.tolist() == [4000.5 + 4 * i for i in range(20)]
    assert table.spectra.tolist() == [[(i + 10) / 100 for i in range(20)]]


def test_spectra_side_by_side_and_in_micrometres(read):
    table = read("Wavelength (µm),a,b\n1.5,1,4\n1.25,2,5\n1,3,6\n")
    assert (table.ids, table.axis.points.tolist()) == (["a", "b"], [1000, 1250, 1500])
    assert table.spectra.tolist() == [[3, 2, 1], [6, 5, 4]]


def test_numbered_names_are_not_an_axis(read):
    assert read("x1,x2,x3,od600\n1,2,3,4\n").axis is None
    assert read("x,y\n" + "".join(f"{i},{i * i}\n" for i in range(30))).axis is None
    prefixed = read("od600," + ",".join(f"X{900 + i}" for i in range(20)) + "\n1" + ",2" * 20)
    assert (prefixed.columns, prefixed.axis.points[0]) == (("od600",), 900)


def test_columns(read):
    content = 'Sample,Temperatur (°C),note\ns1,4.5,"a, b\nc"\n\ns1,n/a\n,6\n'.encode("cp1252")
    table = read(content)
    assert (table.find("TEMPERATUR"), table.find("ph")) == (table.columns[1], None)
    assert table.unit("temperatur") == "°C"
    assert np.array_equal(table.numbers("temperatur"), [4.5, np.nan, 6], equal_nan=True)
    assert table.text("note") == ["a, b\nc", "", ""]
    assert [table.place(i) for i in range(3)] == ["line 2", "line 5", "line 6"]
    assert table.sample == ["s1", "s1", "line 6"]
    assert table.digest == hashlib.sha256(content).hexdigest()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("od,ph\n", "line 1: there are no rows"),
        ("od,ph\n1,2\n<0.1,3\n", "line 3, column 'od': '<0.1' is not a number"),
        ("od,ph\ninf,3\n", "'inf' is not a number"),
        ("od,ph\n1,2\n1,5,2\n3,4\n", "line 3: 3 cells, where the header has 2"),
        ('od,ph\n"1,250",7.5\n', "'1,250' may mean 1.25 or 1250"),
        ("od;ph\n1.250;7\n0,5;7\n", "'1.250' may mean 1.25 or 1250"),
        ("od;ph\n1.250;7,5\n", "'1.250' may mean 1.25 or 1250"),
        ('od,ph\n"1,2\n3,4\n', "line 2: a quotation mark is never closed"),
        ('od,lot,ph\n1,A,7\n2,",7\n3,",6\n', "line 3: a stray quotation mark"),
        ('od,note\n1,"5 pipe\n2,\n3,"6 pipe\n', "line 2: a stray quotation mark"),
        ('od,id,900,902\n1,"a,0.1,0.2\n2,"b,0.3,0.4\n', "line 2: a stray quotation mark"),
        ("od,od\n1,2\n", "both answer to 'od'"),
        ("a,b\n1,2\n", "no column 'od'; its columns are a, b"),
        ("od,900,902\n1,0.1,oops\n", "line 2, column '902': 'oops' is not a number"),
        ("od,900,900\n1,0.1,0.2\n", "line 1: the axis has 900 twice"),
        ("0.3,0.1,0.4,0.2\n0.5,0.6,0.7,0.8\n", "numbers, where the header should be"),
        ("Wavenumber,A\n-3006,1\n100,2\n", "the axis runs from -3006"),
        ("nm,A\n900,1e31\n902,2\n", "values like 1e\\+31"),
        (b"\x89PNG\r\n" + bytes(range(256)), "not a file of a known format"),
        (b"PK\x03\x04 and no more", "a damaged or incomplete workbook"),
        pytest.param("1" * 5_000_000, "a line is longer than 4 MB", id="long"),
    ],
)
def test_errors_name_the_place_and_the_cause(read, content, message):
    with pytest.raises(InputError, match=f"t.csv: .*{message}"):
        read(content).numbers("od")


@pytest.mark.parametrize("note", ["cloudy, warm\nstirred, fed, sampled", "fed\n12\nml"])
def test_a_note_of_several_lines_is_not_taken_for_rows(read, note):
    assert read(f'od,note\n1,"{note}"\n2,ok\n').text("note") == [note, "ok"]


def test_a_column_that_proves_its_decimal_mark_may_group_thousands():
    assert to_numbers(texts(["1.250", "2.000,5"]), "").tolist() == [1250, 2000.5]
    assert to_numbers(texts(["1,250", "2,000,000", "1'000"]), "").tolist() == [1250, 2e6, 1000]


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Cover page"])
    sheet = book.create_sheet()
    for row in (
        ["Run 7"],
        [],
        ["id", "time", 900, 902],
        [1, datetime(2027, 2, 3, 4, 5), 1.234, "0,5"],
    ):
        sheet.append(row)
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx")
    assert (table.ids, table.place(0), table.spectra.tolist()) == (["1"], "line 4", [[1.234, 0.5]])
    assert table.times("time")[0] == datetime(2027, 2, 3, 4, 5).timestamp()


def test_a_stray_cell_cannot_exhaust_the_memory(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD5000"] = "x"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="reaches cell XFD5000"):
        read_table(tmp_path / "t.xlsx")


def test_a_table_too_large_to_hold_can_still_be_read_in_blocks(read, monkeypatch):
    path = read("900,902\n" + "".join(f"{i / 100},1\n" for i in range(10))).path
    monkeypatch.setattr(rows, "MAX_CELLS", 10)
    with pytest.raises(InputError, match="more than 10 cells"):
        read_table(path)
    blocks = list(read_blocks(path, 8))
    assert [block.ids for block in blocks] == [list("1234"), list("5678"), ["9", "10"]]
    assert blocks[0].axis is blocks[2].axis
    assert blocks[2].spectra[:, 0].tolist() == [0.08, 0.09]


@given(
    st.lists(
        st.tuples(st.text('aü ,;"\n', max_size=6), *[st.floats(-1e6, 1e6)] * 3),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", ".")]),
)
def test_what_csv_writes_is_read_back(read, records, style):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=style[0])
    writer.writerow(["id", 900, 902, 904])
    for name, *values in records:
        writer.writerow([f"s{name}s", *(f"{x:.17e}".replace(".", style[1]) for x in values)])
    table = read(text.getvalue())
    assert table.ids == [f"s{record[0]}s" for record in records]
    assert table.spectra.tolist() == [list(record[1:]) for record in records]


@given(
    st.lists(
        st.sampled_from(["1,2", "3, 4", "5", ",6", '"7\n8",9', "a,b", "", ",", "# x"]), max_size=30
    ),
    st.integers(2, 12),
)
def test_the_size_of_a_block_changes_nothing(read, lines, cells):
    whole = read("a,b\n1,1\n2,2\n" + "\n".join(lines))
    blocks = list(read_blocks(whole.path, cells))
    for part in lambda t: list(t.rows), lambda t: t.text("a"), lambda t: t.text("b"):
        assert [cell for block in blocks for cell in part(block)] == part(whole)


@given(st.lists(st.sampled_from(["nm", "id", "900", "1,5", "-", "#", *',;\t" \n\n.'])).map("".join))
def test_any_text_gives_a_table_or_a_message(read, text):
    with suppress(InputError):
        table = read(text)
        assert len(table) == len(table.ids) > 0


@pytest.fixture
def berlin():
    with local_zone(BERLIN):
        yield


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-31T13:30:00Z",
        "2027-01-31 14:30",
        "2027-01-31 15:30:00+02:00",
        "2027-01-31 13:30 UTC",
        "2027/01/31 14:30:00",
        "31.01.2027 14:30",
        "31.1.27, 14:30:00,0",
        "31/01/2027 14:30",
        "1/31/2027 2:30 PM",
        "31 Jan 2027 08:30 -0500",
        "January 31, 2027 2:30pm",
        "1801402200",
        "1801402200000",
        "46418.6041666667",
    ],
)
def test_times(berlin, text):
    assert parse_time(text) == datetime(2027, 1, 31, 13, 30, tzinfo=UTC).timestamp()


def test_day_and_month_are_never_guessed(read):
    with pytest.raises(InputError, match=r"line 2.*'01/02/2027' is ambiguous.*day or the month"):
        read("time,ph\n01/02/2027,4\n02/02/2027,4\n").times("time")
    proven = read("date,time\n12/02/2027,10:00\n13/02/2027,11:00\n").times("time")
    assert np.diff(proven) == [25 * 3600]
    for text in "", "12", "31.02.2027", "soon", "nan":
        with pytest.raises(InputError, match="write it as"):
            parse_time(text)


def test_the_hour_that_comes_twice(berlin):
    clock = ["01:30", "02:00", "02:30", "02:00", "02:30", "03:00"]
    assert set(np.diff(to_times(texts(f"2027-10-31 {one}" for one in clock)).seconds)) == {1800}
    hourly = ["01:00", "02:00", "02:00", "03:00"]
    assert set(np.diff(to_times(texts(f"2027-10-31 {one}" for one in hourly)).seconds)) == {3600}


@given(
    st.datetimes(datetime(2000, 1, 1), datetime(2060, 1, 1)),
    st.sampled_from(["%d.%m.%Y %H:%M:%S Z", "%Y/%m/%d %I:%M:%S %p UTC", "%d-%b-%y %H:%M:%S +00"]),
)
def test_what_strftime_writes_is_read_back(moment, form):
    assert parse_time(f"{moment:{form}}") == moment.replace(microsecond=0, tzinfo=UTC).timestamp()


@given(st.text())
def test_any_header_gives_a_quantity_name(header):
    name = quantity_name(header)
    assert name[0].islower() and name.replace("_", "").isalnum() and name.isascii()


def test_quantity_names():
    headers = ["OD 600", "Glucose (g/L)", "Würze °P", "β-Glucan", "2nd count"]
    names = ["od_600", "glucose", "wurze_p", "beta_glucan", "value_2nd_count"]
    assert list(map(quantity_name, headers)) == names


def test_a_cell_never_becomes_a_formula():
    cells = ["=1+1", " @x", "+A1", "-2+3", "\tx", "-2.5", "plain"]
    assert list(map(safe_cell, cells)) == [f"'{cell}" for cell in cells[:5]] + cells[5:]


@given(
    st.lists(st.text("aSdüöäßéµ°±€²", min_size=1, max_size=6), min_size=1, max_size=5),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_names_keep_their_letters_in_each_encoding(read, names, encoding):
    names = [f"S{name} 1" for name in names]
    content = "id,Zink (µg/L)\n" + "".join(f"{name},1\n" for name in names)
    table = read(content.encode(encoding))
    assert (table.ids, table.unit("zink")) == (names, "µg/L")


def test_a_lab_column_with_a_number_for_a_name_is_no_point_of_the_spectrum(read):
    axis = ",".join(map(str, range(1000, 1400, 10)))
    with pytest.raises(InputError, match="column 600 lies far"):
        read(f"id,600,{axis}\n" + f"a,1.5{',0.25' * 40}\n" * 2)


def test_commas_that_serve_twice_are_refused(read):
    with pytest.raises(InputError, match="both the separator and the decimal mark"):
        read("".join(f"{1000 + 2 * step},0,0,{3200 + step}\n" for step in range(60)))
