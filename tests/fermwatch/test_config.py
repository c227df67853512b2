import pytest

from fermwatch.config.loading import load_config
from fermwatch.daemon.setup import load_wiring
from fermwatch_device.errors import InputError
from rig.commands import fermwatch
from rig.core import PROBES, STORAGE, configure
from rig.models import od_model

RTD = '{ driver = "ezo-rtd", port = "a" }'


@pytest.mark.parametrize(
    ("vessel", "expected"),
    [
        ('knid = "storage"', "vessels.v: unknown key `knid`; did you mean `kind`?"),
        ('kind = "tank"', "vessels.v.kind: must be one of 'fermenter', 'storage'"),
        (PROBES + 'limits.ph = {high = "5"}', "ph.high: must be a number, without quotes"),
        ('max_shelve = "99999999d"', "max_shelve: a duration may be at most"),
        (PROBES + "limits.ph = {hihg = 5}", "vessels.v.limits.ph: unknown key `hihg`"),
        (PROBES + "limits.ph = {low = 6, high = 5}", "`low` (6) must be below `high` (5)"),
        (PROBES + "limits.ph = {high = nan}", "vessels.v.limits.ph.high: Expected `float`"),
        (PROBES + "limits.ph = {delay = 10}", "limits.ph.delay: 10 is not a duration"),
        (
            PROBES + "limits.od = {high = 1}",
            "settings for od, but this vessel has only temperature",
        ),
        (PROBES + "limits.pH = {high = 1}", "'pH' is no quantity's name"),
        ('instruments = [{ driver = "ezo" }]', "instruments, number 1: "),
        ('instruments = [{ driver = "ezo-ph" }]', "number 1: missing key `port`"),
        (f'instruments = [{RTD}, {{ driver = "ezo-rtd", port = "b" }}]', "two instruments are"),
        (
            f'instruments = [{RTD}, {{ driver = "ezo-rtd", port = "b", name = "jacket" }}]',
            'give one rename = { temperature = "other_temperature" }',
        ),
        (f'instruments = [{RTD}]\nmodels = ["builtin:beta-glucosidase"]', "needs ph, but"),
        (
            "limits.temperature.high = 40\ninstruments = [\n"
            '{ driver = "ezo-ph", port = "b" },\n{ driver = "modbus", port = "a", '
            'registers = { temperature = { unit = "°F", address = 0, type = "int16" } } }]',
            "`high = 40` is ambiguous, since the instrument gives °F and the node works in °C",
        ),
        (STORAGE + "limits.temperature.high = 40", 'write high = "40 °F"'),
        (STORAGE + "limits.temperature = { low = 33, high = 40 }", "at most 15 °C"),
        (STORAGE + "limits.temperature.high_high = 45", "limits.temperature: `high_high` is 45"),
        (STORAGE + 'limits.temperature.delay = "10d"', "`delay` may be at most 6 h"),
        (STORAGE + "limits.ph.rise = 3", "at most 1.5"),
        (STORAGE + "limits.viability.low = 0.95", "is a percentage"),
        (STORAGE + "pitching.max_dead_cells = 95", "pitching.max_dead_cells"),
        ("gravity.attenuation = 0.8", "is a percentage"),
        ('models = ["missing.onnx"]', "missing.onnx: No such file"),
        ('models = ["simulated.onnx"]', "trained on simulated data"),
        ('[vessels."a/b"]', "'a/b' is unfit for a topic"),
        ("[vessels.alarm]", "'alarm' is one of the node's own topics"),
        ("[vessels.v]", "line 3"),
        ('[mqtt]\nurl = "http://broker"', "mqtt: `url` must be mqtt://"),
        ("[history]\nmax_mb = 0", "history.max_mb"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, vessel, expected):
    od_model(tmp_path / "simulated.onnx", data="simulated")
    with pytest.raises(InputError) as error:
        load_wiring(configure(tmp_path, vessel))
    assert expected in str(error.value)
    assert str(tmp_path) in str(error.value)


def test_more_ports_than_select_can_serve_are_refused(tmp_path):
    vessels = (f"[vessels.v{n}]\ninstruments = [{RTD.replace('a', str(n))}]\n" for n in range(129))
    with pytest.raises(InputError, match="at most 128 ports"):
        configure(tmp_path, "".join(vessels))


def test_a_password_in_the_url_is_not_repeated(tmp_path):
    (tmp_path / "c.toml").write_text('node = "n"\nmqtt.url = "mqtt://a:hunter2@b"\n[vessels.v]')
    result = fermwatch("run", tmp_path / "c.toml", code=2)
    assert "password_file" in result.stderr
    assert "hunter2" not in result.stderr


def test_storage_defaults_yield_to_the_user(tmp_path):
    own = "limits.temperature = {high = 7, low = false}\nlimits.ph = false\ndrift.ph = false"
    settings = load_wiring(configure(tmp_path, STORAGE + own))["v"].settings
    limits = settings.limits["temperature"]
    assert (limits.low, limits.high, limits.high_high, limits.delay) == (None, 7, None, 600)
    assert (list(settings.limits), list(settings.drift)) == (["temperature"], ["temperature"])


def test_paths_start_at_the_file_as_notepad_saves_it(tmp_path):
    text = f'node = "n"\n[vessels.v]\ninstruments = [{RTD}]'
    (tmp_path / "c.toml").write_text(text, "utf-8-sig", newline="\r\n")
    config = load_config(tmp_path / "c.toml")
    assert config.state_dir == tmp_path / "state"
    assert config.instruments["v", "ezo-rtd"].port == str(tmp_path / "a")
