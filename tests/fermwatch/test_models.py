"""The runner, and the commands `predict` and `inspect`."""

import csv
import json

import msgspec
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fermwatch.models.card import METADATA_KEY, Card, Category, Number, Output
from fermwatch.models.runner import load_model
from fermwatch_device.errors import InputError
from fermwatch_device.resampling import regrid
from fermwatch_device.samples import Axis, Spectrum
from fermwatch_export.export import export
from fermwatch_export.graph import Graph
from rig.commands import fermwatch
from rig.linear import NM, band, band_model, two_columns

WIDER = np.linspace(1500, 1800, 77)
WAVENUMBERS = np.linspace(5800, 6400, 157)
GAPPED = np.r_[1590:1620:2.0, 1670:1700:2.0]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    band_model(path := tmp_path_factory.mktemp("models") / "band.onnx")
    return path


@pytest.fixture(scope="module")
def model(path):
    return load_model(path)


@pytest.mark.parametrize(
    "spectrum",
    [
        Spectrum(band(NM)),
        Spectrum(band(NM[::-1]), Axis(NM[::-1], "nm")),
        Spectrum(band(WIDER), Axis(WIDER, "nm")),
        Spectrum(np.where(WIDER < 1550, np.nan, band(WIDER)), Axis(WIDER)),
        Spectrum(band(1e7 / WAVENUMBERS), Axis(WAVENUMBERS, "cm-1")),
        Spectrum(band(1e7 / WAVENUMBERS), Axis(WAVENUMBERS)),
        Spectrum(10 ** -band(NM), None, "transmittance"),
        Spectrum(100 * 10 ** -band(WIDER), Axis(WIDER), "%reflectance"),
    ],
)
def test_one_sample_in_any_form_gives_one_value(model, spectrum):
    (found,) = model.predict_spectrum(spectrum)
    assert (found.value, found.lower, found.status) == pytest.approx((1, 0.9, "NORMAL"), abs=1e-4)
    rows = model.predict_spectra(np.array([spectrum.values] * 2), spectrum.axis, spectrum.y_unit)
    assert [row[0].value for row in rows] == pytest.approx([found.value] * 2)


@pytest.mark.parametrize(
    ("spectrum", "status", "reason"),
    [
        (Spectrum(band(WIDER)), "FAILURE", "has 77 points, the model 31"),
        (Spectrum(band(NM), Axis(NM + 1.6)), "FAILURE", "covers 1601.6 to 1691.6, but"),
        (Spectrum(band(NM), Axis(NM, "cm-1")), "FAILURE", "needs 1600 to 1690 nm"),
        (Spectrum(band(GAPPED), Axis(GAPPED)), "FAILURE", "has a gap at 1627"),
        (Spectrum(band(NM), None, "single beam"), "FAILURE", "is in single beam"),
        (Spectrum(band(NM) * np.nan), "FAILURE", "missing values"),
        (Spectrum(0 * NM, None, "transmittance"), "FAILURE", "missing values"),
        (Spectrum(band(NM, 1e31)), "FAILURE", "impossibly large"),
        (Spectrum(band(NM, 1e300)), "FAILURE", "impossibly large"),
        (Spectrum(10 ** -band(NM)), "OFF_SPEC", "Very odd"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_no_number_for_a_spectrum_that_does_not_fit(model, spectrum, status, reason):
    (found,) = model.predict_spectrum(spectrum)
    assert (found.value, found.status) == (None, status)
    assert reason in found.reason


def test_half_a_step_short_still_covers(model):
    assert model.predict_spectrum(Spectrum(band(NM + 1.4), Axis(NM + 1.4)))[0].status == "NORMAL"


def test_past_the_warning_limit_the_value_stays(model):
    (found,) = model.predict_spectrum(Spectrum(band(NM) + 0.01 * (-1) ** np.arange(31)))
    assert (found.value, found.reason) == (pytest.approx(1, abs=0.01), "Somewhat odd")


def test_a_model_with_no_units_takes_a_file_that_has_them(tmp_path):
    model = band_model(tmp_path / "m.onnx", "", "")
    spectrum = Spectrum(10 ** -band(1e7 / WAVENUMBERS), Axis(WAVENUMBERS, "cm-1"), "transmittance")
    assert model.predict_spectrum(spectrum)[0].value == pytest.approx(1, abs=1e-4)


def test_an_axis_that_was_only_rounded_is_not_resampled():
    exact, values = np.arange(1037, 2594) * 15798 / 4096, np.sin(np.arange(1557))
    for digits in 0, 1, 3:
        assert np.array_equal(regrid(Axis(exact.round(digits)), Axis(exact))(values), values)


@given(st.lists(st.floats(1, 1.5), min_size=5, max_size=30), st.floats(0.1, 0.9))
def test_resampling_reproduces_a_cubic(steps, share):
    x = 1000 + np.cumsum(steps)
    wanted = (x[:-1] + share * np.diff(x))[1:-1]
    found = regrid(Axis(x), Axis(wanted))((x - 1010) ** 3)
    assert found == pytest.approx((wanted - 1010) ** 3, abs=1e-6)


def test_a_bad_model_file_is_refused(path, tmp_path):
    def with_card(text):
        graph = onnx.load(path)
        onnx.helper.set_model_props(graph, {METADATA_KEY: text} if text else {})
        return graph.SerializeToString()

    card = load_model(path).card
    unknown = onnx.load(path)
    unknown.graph.node[0].op_type = "Unheard"
    for content, cause in [
        (path.read_bytes()[:200], "not a model"),
        (unknown.SerializeToString(), "not a model"),
        (with_card(""), "no Fermwatch model card"),
        (with_card('{"format": 99}'), "needs a newer Fermwatch"),
        (with_card('{"format": 1}'), "card is damaged"),
        (
            with_card(msgspec.json.encode(msgspec.structs.replace(card, checks=())).decode()),
            "outputs",
        ),
    ]:
        (tmp_path / "bad.onnx").write_bytes(content)
        with pytest.raises(InputError, match=f"bad.onnx: .*{cause}"):
            load_model(tmp_path / "bad.onnx")


def predict(*args):
    return list(csv.DictReader(fermwatch("predict", *args).stdout.splitlines()))


def test_predict_on_a_table_and_a_folder(path, tmp_path):
    heights = np.linspace(0.5, 1.5, 5000)  # more than one block
    table = tmp_path / "table.csv"
    np.savetxt(
        table, band(NM, heights[:, None]), "%.8f", ",", header=",".join(map(str, NM)), comments=""
    )
    (folder := tmp_path / "scans").mkdir()
    (folder / "=10.csv").write_text(two_columns(NM + 50, band(NM)))
    (folder / "=2.csv").write_text(two_columns(WIDER, band(WIDER, 2)))
    (folder / "notes.txt").write_text("Remember the blank")
    *rows, second, tenth, stray = predict(path, table, folder)
    assert (stray["id"], stray["status"]) == ("notes.txt", "FAILURE")
    assert list(rows[0]) == ["id", "quantity", "value", "lower", "upper", "status", "reason"]
    assert [row["id"] for row in rows] == [str(number) for number in range(1, 5001)]
    assert [float(row["value"]) for row in rows] == pytest.approx(heights)
    assert (second["id"], float(second["upper"])) == ("'=2.csv", pytest.approx(2.1, abs=1e-3))
    assert (tenth["value"], tenth["status"]) == ("", "FAILURE")


@pytest.fixture
def tabular(tmp_path):
    """Gives the temperature, plus 100 for a lager."""
    graph = Graph(2)
    inputs = (Number("temperature", "°C", 0, 40, "Temp"), Category("strain", ("Ale", "Lager")))
    outputs = (Output("score", "", {"rmse": 1}),)
    card = Card(
        family="ann", method="mlp", data="simulated", data_hash="", inputs=inputs, outputs=outputs
    )
    y = graph.x.affine([[1] * 3, [100] * 3], [0, -1, 1])
    export(graph.finish(y), card, np.ones((1, 2)), np.array([[101, 100, 102]]), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def test_predict_on_columns(tabular, tmp_path):
    table, output = tmp_path / "t.csv", tmp_path / "out.csv"
    table.write_text("Strain;other;temperature_c\nlager;x;4,5\nKveik;;4\nAle;;41\nAle;;\nAle;;3\n")
    assert "simulated" in fermwatch("predict", tabular, table, "-o", output).stderr
    found = [(row["value"], row["status"], row["reason"]) for row in csv.DictReader(output.open())]
    assert found == [
        ("104.5", "NORMAL", ""),
        ("", "OFF_SPEC", "The model knows no strain 'Kveik', only Ale, Lager"),
        ("", "OFF_SPEC", "temperature 41 is outside the model's range, 0 to 40 °C"),
        ("", "FAILURE", "temperature is missing"),
        ("3.0", "NORMAL", ""),
    ]


def test_predict_sees_a_unit_in_the_cells_under_the_training_tables_header(tabular, tmp_path):
    (table := tmp_path / "t.csv").write_text("strain,Temp\nAle,39 °F\n")
    assert "is in °F, but the model needs °C" in fermwatch("predict", tabular, table, code=2).stderr


def test_predict_refuses_bad_input_and_loses_nothing(path, tabular, tmp_path):
    table = tmp_path / "t.csv"
    table.write_text(content := "strain,Temp (°F)\nAle,39\n")
    for args, cause in [
        ((tabular, table), "is in °F, but the model needs °C"),
        ((path, table), "there is no spectrum in it"),
        ((tabular, table, "-o", table), "one of the inputs"),
    ]:
        result = fermwatch("predict", *args, code=2)
        assert (result.stdout, cause in result.stderr) == ("", True)
    assert table.read_text() == content


def test_inspect(path):
    text = fermwatch("inspect", path).stdout
    for fact in "31 points, 1600 to 1690 nm, absorbance", "rmse 0.05", "no value above 0.01":
        assert fact in text
    card = json.loads(fermwatch("inspect", "builtin:beta-glucosidase", "--json").stdout)
    assert sorted(one["name"] for one in card["inputs"]) == ["ph", "temperature"]
