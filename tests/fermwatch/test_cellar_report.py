"""A simulated day in a small cellar, as its reports and its CSV pieces tell it."""

import re
import subprocess
import time
from datetime import datetime
from html import unescape
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace

from fermwatch.contract.messages import timestamp
from fermwatch.report import gathering
from fermwatch.report.cellar import cellar_report
from fermwatch.store.tables import history_csv
from fermwatch_device.errors import InputError
from rig.commands import fermwatch
from rig.dashboard import chromium
from rig.machine import Machine

PROBE = 'simulated = true\ninstruments = [{{ driver = "ezo-rtd", port = "{}", every = "1m" }}]\n'
CELLAR = f"""kind = "storage"
drift = {{ temperature = false }}
{PROBE.format("a")}
[vessels.fv]
{PROBE.format("b")}
limits.temperature = {{ high = 14, delay = "0s", off_delay = "0s", priority = "high" }}
"""
LONG_NOTE = "https://example.org/" + "x" * 300 + " and " + "many more words " * 90 + "THE-END"


@pytest.fixture(scope="module")
def cellar(tmp_path_factory):
    yesterday = (time.time() // 3600 - 24) * 3600
    machine = Machine(tmp_path_factory.mktemp("cellar"), CELLAR, start=yesterday)
    machine.began = machine.true
    machine.do("start_batch", vessel="fv", name="F1", strain="W-34/70", generation=3)
    machine.run(60, fv=12)
    machine.do("move", vessel="fv", to="v", kg=50, name="G4")
    for wait in (2, 4, 30):  # minutes from the first sample that is too warm
        machine.run(1 + wait, fv=15)
        machine.do("ack", user="bea", vessel="fv")
        machine.run(20, fv=12)
    machine.run(1, fv=15)
    machine.run(300, 6, fv=12)
    slip = machine.do("lab", quantity="dead_cells", value=1.2).result["id"]
    machine.do("mend", user="cy", entry=slip, value=12)
    machine.do("note", text=LONG_NOTE)
    machine.run(60, fv=12)
    machine.tidy(file=True)
    yield machine
    machine.close()


def rows(html, heading):
    part = html.partition(f"<h2>{heading}</h2>")[2].partition("<h2>")[0]
    found = [re.findall("<td>(.*?)</td>", row) for row in part.split("<tr>")]
    return [[unescape(re.sub("<.*?>", "", cell)) for cell in row] for row in found if row]


def written(cellar, folder, *args, zone="UTC"):
    output = folder / "report.html"
    fermwatch("report", *args, "--config", cellar.config.path, "-o", output, "--zone", zone)
    return output.read_text()


def span(cellar):
    return "--since", timestamp(cellar.began), "--until", timestamp(cellar.true)


def test_the_cellars_report(cellar, tmp_path):
    html = written(cellar, tmp_path, *span(cellar))
    assert rows(html, "The noisiest alarms")[0][:3] == ["fv", "temperature_high", "4"]
    high = rows(html, "Time to acknowledge")[0]
    unanswered = sum("(high)" in row[2] and "not ack" in row[4] for row in rows(html, "Alarms"))
    assert high == ["high", str(3 + unanswered), "4 min", "30 min", str(unanswered)]
    verdicts = [row[3] for row in rows(html, "Verdicts") if row[1] == "G4"]
    assert verdicts[-3:] == ["Fit to pitch", "Test first", "Do not pitch"]
    changes = [row[2:4] for row in rows(html, "Who changed what")]
    assert ["cy", "Mended dead_cells 1.2 to dead_cells 12"] in changes
    assert "only a part of the time" not in html
    assert rows(html, "Gaps in the values") == []


def test_a_quiet_report_says_what_it_could_not_see(cellar):
    start, end = cellar.true - 1800, cellar.true + 1800
    with cellar.history() as history:
        nodes = {"n1": gathering.period(history, start, end), "n2": "It is offline."}
    html = cellar_report(nodes, start, end, None)
    assert "Node n2 is missing from this report. It is offline." in html
    assert re.search("only a part of the time: fv (49|50|51|52)%", html)
    assert rows(html, "The noisiest alarms") == []
    assert any("do_not_pitch" in row[2] for row in rows(html, "Alarms"))  # it stands from before


def test_a_set_point_does_not_count_as_watching(cellar, monkeypatch):
    with cellar.history() as history:
        infos = history.infos

        def with_no_probe(vessel):
            found = infos(vessel)
            for _, info in found:
                info.quantities = [replace(about, role="set_point") for about in info.quantities]
            return found

        monkeypatch.setattr(history, "infos", with_no_probe)
        assert gathering.period(history, cellar.began, cellar.true).watched["fv"] == 0


def test_a_report_in_fahrenheit(cellar, tmp_path):
    html = written(cellar, tmp_path, "v", "--fahrenheit")
    assert "From 37.4 to 42.8" in html
    assert float(re.search(r"([\d.]+) °F h above", html)[1]) == pytest.approx(18, abs=0.4)
    assert "°C" not in html


def test_a_batchs_report_has_its_verdict_ancestry_and_corrections(cellar, tmp_path):
    html = written(cellar, tmp_path, "v")
    assert "Last verdict</th><td>Do not pitch" in html
    warmth = float(re.search(r"Degree-hours</th><td>([\d.]+)", html)[1])
    assert warmth == pytest.approx((6 - 4) * 5, abs=0.2)
    assert "Harvested 50 kg of batch F1 from fv to v" in rows(html, "Ancestry")[0][0]
    assert rows(html, "Corrections")[0][1:] == ["cy", "Mended dead_cells 1.2 to dead_cells 12"]
    assert rows(html, "Lab results")[0][1:4] == ["dead_cells", "12", "%"]


def test_nothing_is_cut_or_parted_on_a4(cellar, tmp_path):
    with chromium() as browser:
        page = browser.new_page()
        page.set_content(written(cellar, tmp_path, "v"))
        page.emulate_media(media="print")
        page.set_viewport_size({"width": round(180 / 25.4 * 96), "height": 1000})
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        for filler in range(0, 400, 100):  # so that a page ends at each part of the chart
            page.evaluate(
                "(h) => document.querySelector('figure').style.marginTop = h", f"{filler}px"
            )
            page.pdf(path=tmp_path / "report.pdf", prefer_css_page_size=True)
            text = subprocess.check_output(["pdftotext", tmp_path / "report.pdf", "-"], text=True)
            (sheet,) = [sheet for sheet in text.split("\f") if "Temperature (°C)" in sheet]
            assert "From 3 to 6" in sheet
            assert "THE-END" in text


@pytest.mark.parametrize("vessel", ["v", None])
def test_the_pieces_of_a_csv_file_make_the_whole(cellar, monkeypatch, vessel):
    monkeypatch.setattr(gathering, "CSV_PIECE", 1)
    monkeypatch.setattr("fermwatch.store.source.WINDOW_ROWS", 100)
    start, end, pieces = timestamp(cellar.began), timestamp(cellar.true), []
    while start:
        piece = cellar.do("csv", channel="query", vessel=vessel, start=start, end=end).result
        start = piece.next
        pieces.append(piece.rows)
    with cellar.history() as history:
        whole = "".join(history_csv(history, vessel, cellar.began, cellar.true, newline="\r\n"))
    assert len(pieces) > 1
    assert piece.header + "".join(pieces) == whole


def test_a_span_is_read_in_the_reports_zone_and_ends_now(cellar, tmp_path):
    since = f"{datetime.fromtimestamp(cellar.began, ZoneInfo('Asia/Tokyo')):%Y-%m-%d %H:%M}"
    html = written(cellar, tmp_path, "--since", since, "--until", "2090-01-01", zone="Asia/Tokyo")
    assert f"From</th><td>{since}" in html
    assert "2090-" not in html
    assert not any("days" in row[4] for row in rows(html, "The noisiest alarms"))


def test_an_outage_too_short_to_change_the_share_is_listed(tmp_path):
    machine = Machine(tmp_path, CELLAR)
    began = machine.true
    machine.run(400, fv=12)
    machine.true += 8 * 60
    machine.run(400, fv=12)
    machine.tidy(file=True)
    with machine.history() as history:
        nodes = {"n1": gathering.period(history, began, machine.true)}
    machine.close()
    html = cellar_report(nodes, began, machine.true, None)
    gaps = {row[0]: row[3] for row in rows(html, "Gaps in the values")}
    assert gaps.keys() == {"v", "fv"}
    assert gaps["fv"] in ("8 min", "9 min", "10 min")


def test_with_no_records_there_is_no_report_of_no_alarms():
    with pytest.raises(InputError, match="Node n1 is missing"):
        cellar_report({"n1": "It is offline."}, 0, 1, None)


def test_html_is_not_passed_off_as_pdf(cellar, tmp_path):
    output = tmp_path / "shift.pdf"
    result = fermwatch("report", "--config", cellar.config.path, "-o", output, code=2)
    assert "print that to PDF" in result.stderr
    assert not output.exists()
