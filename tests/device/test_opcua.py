import asyncio
import socket
import subprocess

import pytest
from asyncua import ua
from asyncua.crypto.permission_rules import User, UserRole

from fermwatch_device.drivers.opcua import OpcUa
from fermwatch_device.drivers.opcua.settings import Variable
from fermwatch_device.drivers.opcua.units import has_unit_to_check, wrong_unit
from fermwatch_device.emulators.opcua import OpcUaServer
from fermwatch_device.samples import Fault, Reading
from rig.bench import Bench
from rig.broker import free_port
from rig.waiting import until

DO, AXIS, SCAN = "ns=2;s=FV1.DO", "ns=2;s=Axis", "ns=2;s=Scan"
PLANT = {DO: 40.5, "nsu=urn:plc;i=7": "12.5", AXIS: [900.0, 950, 1100], SCAN: [0.1, 0.2, 0.3]}


@pytest.fixture(scope="module")
def plc():
    held = dict(PLANT)
    values = {name: lambda name=name: held[name] for name in held}
    with OpcUaServer(f"opc.tcp://127.0.0.1:{free_port()}", values, 0.02) as server:
        server.held = held
        yield server


@pytest.fixture
def server(plc):
    yield plc
    plc.held.update(PLANT)
    plc.quality, plc.age = {}, 0
    until(lambda writes=plc.writes: plc.writes > writes + 1)


def reader(url, every=0.05, **more):
    nodes = more.pop("nodes", {"do": Variable(DO, unit="%")})
    return OpcUa(driver="opcua", url=url, every=every, nodes=nodes, **more)


def test_a_value_that_does_not_change_is_still_read_and_a_wrong_id_fails_alone(tmp_path, server):
    nodes = {
        "do": Variable(DO),
        "level": Variable("nsu=urn:plc;i=7", scale=2),
        "typo": Variable("ns=2;s=FV1.D0"),
        "scan": Variable(SCAN),
    }
    with Bench(tmp_path, reader(server.url, nodes=nodes)) as bench:
        until(lambda: len(bench.of()) >= 3)
        do, level, typo, scan = bench.of()[-1]
        assert (do, level) == (Reading("do", 40.5), Reading("level", 25))
        assert "ns=2;s=FV1.D0 (BadNodeIdUnknown): check that id" in typo.reason
        assert "is an array, not a number" in scan.reason
        server.held[DO] = 35.0
        bench.reading(value=35)


def test_quality_becomes_status_at_once(tmp_path, server):
    cases = [
        ("UncertainSensorNotAccurate", "OFF_SPEC", 40.5),
        ("UncertainLastUsableValue", "FAILURE", None),
        ("GoodLocalOverride", "CHECK_FUNCTION", None),
        ("BadSensorFailure", "FAILURE", None),
        ("BadOutOfService", "CHECK_FUNCTION", None),
        ("GoodClamped", "NORMAL", 40.5),
    ]
    nodes = {"do": Variable(DO), "level": Variable("nsu=urn:plc;i=7")}
    with Bench(tmp_path, reader(server.url, 3600.0, nodes=nodes)) as bench:
        until(bench.of)
        for name, status, value in cases:
            count, server.quality[DO] = len(bench.of()), name
            [(do, _)] = until(lambda count=count: bench.of()[count:])
            assert (do.status, do.value) == (status, value)
            assert status == "NORMAL" or name in do.reason


def test_a_value_that_must_move_fails_when_it_stands_still(tmp_path, server):
    with Bench(tmp_path, reader(server.url, nodes={"do": Variable(DO, max_age=0.3)})) as bench:
        bench.fault("has not changed")


def test_a_restart_does_not_make_a_frozen_value_good(tmp_path, server):
    server.age = 7200
    until(lambda writes=server.writes: server.writes > writes + 1)
    nodes = {"do": Variable(DO, max_age=3600.0), "steady": Variable(DO)}
    with Bench(tmp_path, reader(server.url, nodes=nodes)) as bench:
        do, steady = until(bench.of)[0]
        assert (do.value, steady.value) == (None, 40.5)
        assert "has not changed" in do.reason
        server.held[DO] = 35.0
        bench.reading(value=35)


def test_it_fails_with_the_server_and_comes_back(tmp_path, server):
    with Bench(tmp_path, reader(server.url)) as bench:
        bench.reading(value=40.5)
        server.unplug()
        try:
            bench.fault("cannot be reached")
            server.held[DO] = 20.0
        finally:
            server.plug()
        assert bench.next(lambda sample: not isinstance(sample, Fault)) == (Reading("do", 20),)


def test_a_server_that_freezes_is_not_blamed_on_the_settings(tmp_path, server):
    with Bench(tmp_path, reader(server.url, timeout=1.0)) as bench:
        bench.reading(value=40.5)
        server.unplug()
        try:
            with socket.create_server(("127.0.0.1", int(server.url.rpartition(":")[2]))):
                bench.fault("has stopped answering")
        finally:
            server.plug()


def test_each_change_of_an_array_is_one_spectrum(tmp_path, server):
    scan = Variable(SCAN, axis=AXIS, axis_unit="nm", unit="absorbance")
    with Bench(tmp_path, reader(server.url, 1.0, nodes={"spectrum": scan})) as bench:
        until(bench.of)
        server.held[SCAN] = [0.4, 0.5, 0.6]
        first, second = until(lambda: bench.of()[1:] and bench.of())
        assert (first.values.tolist(), second.values.tolist()) == (PLANT[SCAN], [0.4, 0.5, 0.6])
        assert (second.axis.points.tolist(), second.y_unit) == (PLANT[AXIS], "absorbance")
        assert second.axis is first.axis
        server.held[SCAN] = [0.4, 0.5]
        bench.fault("no axis for a spectrum of 2 points")


def test_a_spectrum_from_long_ago_is_no_reading(tmp_path, server):
    server.age = 3600
    until(lambda writes=server.writes: server.writes > writes + 1)
    with Bench(tmp_path, reader(server.url, 0.5, nodes={"spectrum": Variable(SCAN)})) as bench:
        until(lambda: "is 60 min old" in str(bench.acquisition.details(bench.key)))
        assert not bench.of()
        server.held[SCAN] = [1.0, 2.0]
        assert until(bench.of)[0].values.tolist() == [1, 2]


def certificate(folder, name):
    """As the manual makes it."""
    key, cert = folder / f"{name}.key", folder / f"{name}.crt"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-noenc", "-days", "3650"]
    command += ["-subj", f"/CN={name}", "-addext", f"subjectAltName=URI:urn:{name}"]
    subprocess.run([*command, "-keyout", key, "-out", cert], check=True, capture_output=True)
    return cert, key


def test_logins_and_certificates(tmp_path):
    (ours, key), (theirs, their_key) = certificate(tmp_path, "node"), certificate(tmp_path, "plc")
    tries = []

    class Users:
        def get_user(self, _server, username=None, password=None, certificate=None):
            tries.append(password)
            return User(role=UserRole.User) if (username, password) == ("n", "hunter2") else None

    async def set_up(server):
        server.iserver.set_user_manager(Users())
        server.set_security_policy([ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt])
        await server.load_certificate(theirs.read_bytes(), "pem")
        await server.load_private_key(their_key.read_bytes(), format="pem")

    (right := tmp_path / "right").write_text("hunter2\n")
    (wrong := tmp_path / "wrong").write_text("hunter3\n")
    url = f"opc.tcp://127.0.0.1:{free_port()}"
    secure = {"cert_file": ours, "key_file": key, "server_cert_file": theirs, "username": "n"}
    with (
        OpcUaServer(url, {DO: lambda: 40.5}, set_up=set_up),
        Bench(tmp_path, reader(url, password_file=right, **secure)) as bench,
    ):
        bench.reading(value=40.5)
        bench.update(reader(url))
        bench.fault("check cert_file")
        bench.update(reader(url, password_file=right, **secure | {"server_cert_file": ours}))
        bench.fault("server_cert_file is its certificate")
        bench.update(reader(url, password_file=right, **secure | {"key_file": theirs}))
        bench.fault("must be a key")
        bench.update(reader(url, password_file=wrong, **secure))
        for _ in range(3):
            bench.fault("refuses the login")
    assert tries.count("hunter3") == 1
    assert "hunter" not in str(bench.samples)


@pytest.mark.parametrize("check", [{"max_age": 60}, {"min": 0}, {"max": 4}, {"invalid": (0,)}])
def test_a_spectrum_refuses_the_checks_of_a_single_value(check):
    with pytest.raises(ValueError, match="are not for nodes"):
        OpcUa(
            driver="opcua",
            url="opc.tcp://localhost",
            nodes={"spectrum": Variable(id="ns=2;i=1", **check)},
        )


def test_a_value_in_another_unit_than_the_configs_is_no_reading(tmp_path, server):
    async def add_thermometer():
        fahrenheit = ua.EUInformation(UnitId=4_604_232)  # from the OPC Foundation's table
        node = await server._server.nodes.objects.add_variable("ns=2;s=T", "2:T", 37.4)
        await node.add_property("ns=2;s=T.EU", "0:EngineeringUnits", fahrenheit)

    asyncio.run_coroutine_threadsafe(add_thermometer(), server._loop).result(30)
    nodes = {
        "temperature": Variable("ns=2;s=T"),
        "stated": Variable("ns=2;s=T", unit="°F"),
        "unnamed": Variable(DO, unit="°C"),
    }
    with Bench(tmp_path, reader(server.url, nodes=nodes)) as bench:
        assumed, stated, unnamed = until(bench.of)[0]
    assert assumed.value is None and 'set unit = "°F"' in assumed.reason
    assert (stated.value, unnamed.value) == (37.4, 40.5)


def test_a_unit_that_changes_in_a_session_is_noticed(tmp_path, server):
    async def add_thermometer():
        node = await server._server.nodes.objects.add_variable("ns=2;s=T2", "2:T2", 3.0)
        celsius = ua.EUInformation(UnitId=4_408_652)
        return await node.add_property("ns=2;s=T2.EU", "0:EngineeringUnits", celsius)

    def on_server(work):
        return asyncio.run_coroutine_threadsafe(work, server._loop).result(30)

    unit = on_server(add_thermometer())
    with Bench(tmp_path, reader(server.url, nodes={"temperature": Variable("ns=2;s=T2")})) as bench:
        bench.reading(value=3)
        on_server(unit.write_value(ua.EUInformation(UnitId=4_604_232)))
        bench.fault('set unit = "°F"')


@pytest.mark.parametrize(
    ("ours", "code", "text", "advice"),
    [
        ({"unit": "°C"}, -1, "degF", "°F"),
        ({"unit": "°C", "offset": -0.3}, 4_604_232, "", "°F"),
        ({"unit": "bar"}, -1, "psig", "psi"),
        ({"unit": "%"}, 13_625, "", "ppm"),
        ({"unit": "%"}, 19_761, "", "mg/L"),
        ({"unit": "°P"}, -1, "SG", "SG"),
        ({"unit": "°C"}, -1, "deg C", None),
        ({"unit": "°C"}, -1, "", None),
        ({"unit": "°C"}, -1, "Grad", None),
        ({"unit": "°C", "offset": -273.15}, 4_932_940, "K", None),
        ({"unit": "bar", "scale": 0.001}, -1, "mbar", None),
        ({"unit": "hPa"}, -1, "mbar", None),
        ({"unit": "ppm"}, 19_761, "mg/l", None),
        ({}, -1, "psi", None),
    ],
)
def test_units_are_compared_by_code_or_by_name(ours, code, text, advice):
    settings = reader("opc.tcp://localhost", nodes={"level": Variable(DO, **ours)})
    named = ua.EUInformation(UnitId=code, DisplayName=ua.LocalizedText(text))
    said = has_unit_to_check(settings, "level") and wrong_unit(settings, "level", named)
    assert said.endswith(f'set unit = "{advice}"') if advice else not said
