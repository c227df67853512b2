"""Made-up spectra and lab sheets that could be misread with no word."""

import openpyxl
import pytest

from fermwatch_device.errors import InputError
from fermwatch_device.files import FileOptions, read_samples
from rig.linear import NM, band, two_columns
from rig.zones import local_zone


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("2026-06-15T14-00-00Z", "2026-06-15T16-00-00Z"),
        ("20260615_140000.250_UTC", "20260615_160000.250_UTC"),
        ("20260615T150000+0100", "20260615T160000+0100"),
        ("2026-06-15 04.00.00 PM", "2026-06-15 04.00.00 AM"),
        ("20260615_160000-0100", "20260615_130000-0100"),
        ("20260615_160000Zone1", "20260615_140000Zone1"),
    ],
)
def test_the_time_in_a_name_keeps_its_zone_and_its_half_of_the_day(tmp_path, right, wrong):
    (scans := tmp_path / "scans").mkdir()
    for name in (right, wrong):
        (scans / f"{name}.csv").write_text(two_columns(NM, band(NM)))
    (tmp_path / "lab.csv").write_text("time,od\n2026-06-15 16:00,1\n")
    with local_zone("Europe/Berlin"):
        assert read_samples(scans, tmp_path / "lab.csv").ids == [f"{right}.csv"]


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "table.csv").write_text(content)
        return read_samples(tmp_path / "table.csv")

    return read


def in_columns(header):
    count = header.count(",")
    return f"{header}\n" + "".join(f"{nm}{f',{1000 * band(nm)}' * count}\n" for nm in NM)


def test_a_dark_beer_is_no_dark_signal(read):
    names = ["Ref wort", "Dark lager", "Sample A", "Sample B"]
    assert read(in_columns(",".join(["nm", *names]))).ids == names
    assert len(read(in_columns("nm,Dark (counts),Reference spectrum,Pils"))) == 1


def test_thousandths_of_absorbance_are_scaled(read):
    table = read(in_columns("nm,Absorbance (mAU)"))
    assert (table.y_unit, table.spectra[0]) == ("absorbance", pytest.approx(band(NM)))


ROWS = "sample,od,1100,1102,1104\nS1,1,0.1,0.2,0.3\nS2,2,0.2,0.3,0.4\n"


def test_statistics_below_a_table_are_no_samples(read):
    names = ("Avg", "Std. Dev.", "StDev", "Maximum", "Standardabweichung")
    table = read(ROWS + "".join(f"{name},1,0.1,0.2,0.3\n" for name in names))
    assert (table.ids, len(table.notes)) == (["S1", "S2"], len(names))


@pytest.mark.parametrize("last", ["1105", "1104,1106"])
def test_joined_tables_on_different_axes_are_refused(read, last):
    assert len(read(ROWS + ROWS)) == 4
    with pytest.raises(InputError, match="line 4: a second header"):
        read(ROWS + ROWS.replace("1104", last))


def test_sheets_and_subfolders_that_are_not_read_are_mentioned(tmp_path):
    (tmp_path / "B7").mkdir()
    with pytest.raises(InputError, match="subfolders are not read"):
        read_samples(tmp_path)
    book = openpyxl.Workbook()
    for sheet in (book.active, book.create_sheet("July")):
        for line in ROWS.splitlines():
            sheet.append(line.split(","))
    book.save(tmp_path / "months.xlsx")
    assert "not the 1 after it" in read_samples(tmp_path / "months.xlsx").how


@pytest.mark.parametrize(
    "row", ['"a","0.5","1.25","2"', "a,.5,+1.25,2.", "a,0.5,１．２５０,2", "a   0.5  1.25\t2"]
)
def test_a_spectrum_is_the_same_however_its_numbers_are_written(tmp_path, row):
    header, delimiter = ("id,900,902,904", ",") if "," in row else ("id 900 902 904", " ")
    (path := tmp_path / "t.csv").write_text(f"{header}\n{row}\n")
    table = read_samples(path, options=FileOptions(delimiter=delimiter))
    assert table.spectra.tolist() == [[0.5, 1.25, 2]]


def test_a_quoted_decimal_comma_does_not_fill_a_short_row(tmp_path):
    (path := tmp_path / "t.csv").write_text('id,900,902,904\n"a","1,5","2"\n')
    assert str(read_samples(path).spectra.tolist()) == "[[1.5, 2.0, nan]]"
