"""The real daemon, with a probe and a relay board on one emulated RS-485 bus."""

import json
import random
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from itertools import pairwise

import gpiod
import pytest

from fermwatch.config.loading import load_config
from fermwatch.contract.requests import new_request
from fermwatch.core.control.lease import REST, Lease, Order
from fermwatch.core.now import Now
from fermwatch.daemon import loop, output_watchdog
from fermwatch.daemon.output_thread import OutputThread
from fermwatch_device.brokers.settings import Broker
from fermwatch_device.emulators.modbus import ModbusBus
from fermwatch_device.emulators.mqtt_switches import TasmotaEmulator
from fermwatch_device.emulators.relays import GpioChip, RelayBoard
from fermwatch_device.outputs.gpio import Gpio
from rig.commands import BIN, run
from rig.daemon import Daemon, ask
from rig.waiting import until

TANK = """[vessels.fv1]
instruments = [{ driver = "modbus", port = "bus", every = "300ms", registers.temperature = { address = 0, type = "int16", scale = 0.1 } }]
outputs.glycol = { driver = "modbus", port = "bus", coil = 0, lease = "4s", min_on = "0s", min_off = "1s" }
outputs.heater = { driver = "modbus", port = "bus", coil = 1, lease = "4s", min_on = "0s", min_off = "1s", board = "waveshare" }
control.temperature = { set_point = 12, up = "heater", down = "glycol", pause = "1s" }
"""  # noqa: E501
LOOP = {"vessel": "fv1", "quantity": "temperature"}


@contextmanager
def plant(folder, temperature, **options):
    board = RelayBoard(registers={0: 10 * temperature}, **options)
    with ModbusBus(folder / "bus", {1: board}) as bus:
        board.bus = bus
        yield board, *board.relays[:2]


def test_a_user_sees_and_changes_a_loop_and_a_stop_leaves_it_safe(tmp_path, broker, listener):
    with plant(tmp_path, 15) as (_, glycol, heater):
        with Daemon(tmp_path, broker, TANK):
            listener.wait("fermwatch/n1/fv1/reading/glycol", value=100)
            assert glycol.on
            assert not ask(listener, "set_point", value=20, **LOOP)["ok"]  # an operator's channel
            done = run("fermwatch", "set-point", "fv1", "temperature", "68F", cwd=tmp_path)
            assert "12 °C → 20 °C" in done.stdout
            until(lambda: heater.on)
            assert not glycol.on
            assert listener.wait("fermwatch/n1/fv1/event", kind="command")["user"]
            status = run("fermwatch", "status", cwd=tmp_path).stdout
            assert "auto" in status
            assert "running" in run("fermwatch", "safe", cwd=tmp_path, code=2).stderr
            assert heater.on

            _, off = new_request("set_mode", {"mode": "off", **LOOP}, time.time())
            listener.client.publish("fermwatch/n1/_control/ann", off, 1, retain=True)
            assert (
                "retained"
                in listener.wait("fermwatch/n1/reply/ann", id=json.loads(off)["id"])["message"]
            )
            broker.kill()
            renewed = heater.until
            until(lambda: heater.until > renewed + 3)
            broker.start()
        assert not heater.on
        assert heater.starts == 1


def test_after_a_kill_a_timer_or_safe_turns_each_output_off(tmp_path, broker):
    with plant(tmp_path, 10) as (board, glycol, heater):
        daemon = Daemon(tmp_path, broker, TANK).start()
        until(lambda: heater.on)
        daemon.kill()
        assert heater.until <= time.monotonic() + 4
        glycol.set(True)
        writes, rows = (
            board.writes,
            run("fermwatch", "check", "--json", cwd=tmp_path, code=0).stdout,
        )
        assert "It is on. If the Pi dies, it stays as it was" in rows
        assert "turns it off within 3 s. Heating needs an independent cut-out" in rows
        assert board.writes == writes
        daemon.config.write_text("a slip of the editor")
        run("fermwatch", "safe", "--state-dir", "state", cwd=tmp_path)
        assert not glycol.on


def test_a_lease_runs_out_while_the_nodes_lock_is_held(tmp_path, broker):
    daemon = loop.Daemon(load_config(Daemon(tmp_path, broker, TANK).config))
    with plant(tmp_path, 15) as (_, glycol, _):
        (thread := threading.Thread(target=daemon.run)).start()
        try:
            until(lambda: glycol.on)
            with daemon._lock:
                until(lambda: not glycol.on)
            until(lambda: glycol.on)
        finally:
            daemon.stop()
            thread.join()


def test_the_watchdog_is_short_while_a_pump_with_no_timer_runs(tmp_path, monkeypatch):
    told, chip = [], GpioChip()
    monkeypatch.setenv("WATCHDOG_USEC", "60000000")
    monkeypatch.setattr(gpiod, "request_lines", chip.request_lines)
    monkeypatch.setattr(output_watchdog, "notify", lambda state: told.append((state, chip.high[4])))
    pump = Gpio(driver="gpio", line=4, flow=60, dose=1.5, max_per_hour=9, max_per_batch=9)

    def clock():
        return Now(time.time(), time.monotonic())

    lease = Lease(pump, clock())
    (thread := OutputThread(lease, False, clock, [])).start()
    try:
        lease.renew(Order(100, dose=1), clock())
        thread.wake()
        until(lambda: told.count(("WATCHDOG_USEC=4000000", True)) >= 2 and not chip.high[4])
        lease.renew(REST, clock())
        thread.wake()
        until(lambda: told[-1] == ("WATCHDOG_USEC=60000000", False))
    finally:
        thread.stop()
        thread.join()
    assert told[0] == ("WATCHDOG_USEC=4000000", False)
    assert [state for state, _ in told].count("WATCHDOG_USEC=60000000") == 1


@pytest.mark.parametrize("is_emulator", [True, False])
def test_a_simulated_vessel_switches_only_an_emulator(tmp_path, broker, listener, is_emulator):
    with plant(tmp_path, 15, marked=is_emulator) as (board, glycol, _):
        with Daemon(tmp_path, broker, TANK + "simulated = true"):
            if is_emulator:
                until(lambda: glycol.on)
            else:
                alarm = listener.wait("fermwatch/n1/fv1/alarm/glycol_failure", active=True)
                assert "no emulator" in alarm["message"]
        run("fermwatch", "safe", cwd=tmp_path)
        assert bool(board.writes) == is_emulator


def test_mishaps_in_the_real_daemon_break_no_promise(tmp_path, broker):
    """Each change is timed where it happens, in the board."""
    changes, chance = [], random.Random(1)
    with plant(tmp_path, 15) as (board, glycol, heater):
        write = board.write

        def recorded(*request):
            before = glycol.on, heater.on
            done = write(*request)
            changes.append((time.monotonic(), before, (glycol.on, heater.on)))
            return done

        board.write, daemon = recorded, Daemon(tmp_path, broker, TANK).start()
        try:
            for mishap in chance.sample(("kill", "freeze", "reload", "probe", "unplug"), 5):
                running, board.registers[0] = chance.choice(((glycol, 150), (heater, 100)))
                until(lambda relay=running: relay.on)
                if mishap == "kill":
                    daemon.kill()
                    daemon.start()
                    until(lambda relay=running: not relay.on)
                elif mishap == "freeze":
                    daemon.process.send_signal(signal.SIGSTOP)
                    until(lambda: not heater.on)
                    daemon.process.send_signal(signal.SIGCONT)
                elif mishap == "reload":
                    daemon.process.send_signal(signal.SIGHUP)
                    until(lambda: "Reloaded" in daemon.log.read_text())
                elif mishap == "probe":
                    board.registers[0] = 0x7FFF
                    until(lambda relay=running: not relay.on)
                else:
                    board.bus.stop()
                    until(lambda: not heater.on)
                    board.bus.start()
        finally:
            daemon.stop()
    assert not any(all(after) for _, _, after in changes)
    assert not glycol.on and not heater.on
    switched = [(time, any(after)) for time, before, after in changes if before != after]
    assert all(b[0] - a[0] >= 1 for a, b in pairwise(switched) if b[1] and not a[1])
    assert glycol.starts and heater.starts


def test_emulate_serves_outputs_and_the_daemon_doses(tmp_path, broker, listener):
    reactor = """[vessels.r1]
    simulated = true
    instruments = [{ driver = "ezo-ph", port = "ph", every = "300ms" }]
    limits.ph = { low = 8, delay = "0s" }
    control.ph = { set_point = 8.5, up = "base", mixing = "0s" }
    outputs.horn = { driver = "modbus", port = "bus", coil = 0, follows = "unacknowledged" }
    [vessels.r1.outputs.base]
    driver = "ezo-pmp"
    port = "pump"
    lease = "4s"
    dose = 0.5
    max_per_hour = 1
    max_per_batch = 9"""
    daemon = Daemon(tmp_path, broker, reactor)
    with subprocess.Popen([BIN / "fermwatch", "emulate"], cwd=tmp_path) as emulators:
        try:
            until(lambda: all((tmp_path / port).exists() for port in ("ph", "bus", "pump")))
            with daemon:
                listener.wait("fermwatch/n1/r1/reading/horn", value=100)
                listener.wait("fermwatch/n1/r1/alarm/base_dose_limit", active=True)
                assert listener.on("fermwatch/n1/r1/reading/base")[-1]["value"] == 1
        finally:
            emulators.terminate()


def test_a_switch_on_the_nodes_own_broker_is_driven(tmp_path, broker):
    plug = 'outputs.heater = { driver = "tasmota", topic = "switches/n1/plug/%prefix%/" }'
    text = re.sub("outputs.heater = .*", plug, TANK)
    with (
        plant(tmp_path, 10),
        TasmotaEmulator(Broker(broker.url), "switches/n1/plug/%prefix%") as tasmota,
    ):
        with Daemon(tmp_path, broker, text):
            until(lambda: tasmota.relay.on)
            assert tasmota.pulse_time == 122
        assert not tasmota.relay.on


def test_a_node_with_no_outputs_imports_none_of_this(tmp_path, broker):
    Daemon(tmp_path, broker, "[vessels.v]")
    program = """import sys, pathlib
from fermwatch.config.loading import load_config
from fermwatch.daemon.loop import Daemon
daemon = Daemon(load_config(pathlib.Path("fermwatch.toml")))
daemon.stop()
daemon.run()
print(*sys.modules)"""
    modules = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert "fermwatch.core.vessel" in modules
    assert not [
        m for m in modules.split() if ".outputs" in m or "core.control" in m or "gpiod" in m
    ]
