"""The real daemon in a real Home Assistant, through a broker with the shipped rules.

HASS_PYTHON names a Python that has the packages homeassistant, aiohasupervisor and paho-mqtt.
"""

import json
import os
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from rig.brink import Brink, login_lines
from rig.secure import SecureBroker
from rig.waiting import until

BRINK = "n1_brink_simulated"
TEMPERATURE, ALARM = f"sensor.{BRINK}_temperature", f"binary_sensor.{BRINK}_temperature_high_alarm"


@contextmanager
def home_assistant(folder, broker, login):
    """Gives a function that returns every state. Any complaint in its log fails the trial."""
    command = [os.environ["HASS_PYTHON"], "-P", Path(__file__).with_name("hass_core.py")]
    log = folder / "hass.log"
    (folder / "configuration.yaml").touch()
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*command, folder, str(broker.port), login[0]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=os.environ | {"PASSWORD": login[1]},
        ) as process,
    ):

        def states(press=""):
            print(press, file=process.stdin, flush=True)
            answer = process.stdout.readline()
            assert answer, log.read_text()
            return json.loads(answer)

        yield states
    assert not log.read_text(), log.read_text()


def trial(states, brink):
    def expect(what, entity, **fields):
        until(lambda: fields.items() <= states().get(entity, {"state": "gone"}).items(), 120)
        print(f"{what}: {entity} {fields}")

    expect("A value", TEMPERATURE, state="3.0", unit_of_measurement="°C", status="NORMAL")
    expect("pH", f"sensor.{BRINK}_ph", state="4.3", device_class="ph")
    brink.temperature = 5
    expect("An alarm", ALARM, state="on", alarm_state="UNACK")
    states(press=f"button.{BRINK}_acknowledge_alarms")
    expect("The button", ALARM, alarm_state="ACKED", user="homeassistant")
    brink.temperature = None
    expect("A failed probe", TEMPERATURE, state="unknown", status="FAILURE")
    brink.temperature = 3
    expect("A mended probe", TEMPERATURE, state="3.0")
    for entity, state in sorted(states().items()):
        print(f"    {entity:64} {state['state']}")
        assert state["state"] != "unavailable"
    brink.drop_ph()
    brink.daemon.process.send_signal(signal.SIGHUP)
    expect("A removed probe", f"sensor.{BRINK}_ph", state="gone")
    brink.daemon.kill()
    expect("A dead node", TEMPERATURE, state="unavailable")
    expect("A dead node", "binary_sensor.n1_online", state="off")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        broker = SecureBroker(folder / "broker")
        mqtt = "home_assistant = true\n" + login_lines(folder, broker.add("n1", "node"))
        login = broker.add("homeassistant", "homeassistant")
        with (
            broker,
            Brink(folder, broker, mqtt) as brink,
            home_assistant(folder, broker, login) as states,
        ):
            trial(states, brink)
    print("Home Assistant logged no warning")


if __name__ == "__main__":
    main()
