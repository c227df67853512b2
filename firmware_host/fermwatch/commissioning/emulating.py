"""An emulator for each instrument of a config, with the simulated plant behind it."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Protocol
from urllib.parse import urlsplit

import numpy as np

from fermwatch.commissioning.emulated_vessel import EmulatedVessel
from fermwatch_device.acquisition import Key, by_port
from fermwatch_device.brokers.logins import is_loopback
from fermwatch_device.drivers import ds18b20, ezo, hamilton, modbus
from fermwatch_device.drivers.folder import Folder
from fermwatch_device.drivers.mqtt import Mqtt
from fermwatch_device.drivers.neospectra import Neospectra
from fermwatch_device.drivers.nirone import Nirone
from fermwatch_device.drivers.nirscan import Nirscan
from fermwatch_device.drivers.opcua import OpcUa
from fermwatch_device.drivers.spectrum_link import SpectrumLink
from fermwatch_device.drivers.spectrum_text import SpectrumText
from fermwatch_device.emulators.broth import ANTARIS
from fermwatch_device.emulators.ds18b20 import Ds18b20Emulator
from fermwatch_device.emulators.ezo import EzoPhEmulator, EzoRtdEmulator
from fermwatch_device.emulators.ezo_pmp import EzoPmpEmulator
from fermwatch_device.emulators.files import AnalyserEmulator
from fermwatch_device.emulators.modbus import (
    ArcSensor,
    BusSensor,
    MappedSensor,
    ModbusBus,
    Together,
)
from fermwatch_device.emulators.modbus_tcp import ModbusServer
from fermwatch_device.emulators.mqtt import MqttSensor
from fermwatch_device.emulators.neospectra import HOST, NeospectraEmulator
from fermwatch_device.emulators.nirone import NironeEmulator
from fermwatch_device.emulators.nirscan import NirscanEmulator
from fermwatch_device.emulators.relays import RelayBoard
from fermwatch_device.emulators.streaming import SpectrumLinkEmulator, SpectrumTextEmulator
from fermwatch_device.instrument import Instrument, SerialInstrument
from fermwatch_device.outputs.modbus import OutputLink
from fermwatch_device.samples import SPECTRUM, Spectrum
from fermwatch_device.transport.modbus import ModbusInstrument

_OFTEN = 5.0  # seconds: a sender is no slower than this, so that a trial shows something soon
_PH_READING, _RTD_READING = 0.9, 0.6  # seconds that a real EZO circuit takes


class AnyEmulator(Protocol):
    def start(self) -> object: ...
    def stop(self) -> None: ...


def by_emulator(instruments: Mapping[Key, Instrument]) -> list[dict[Key, Instrument]]:
    """Instruments on one port share an emulator, and so do those on one OPC UA server."""
    servers: dict[int | None, dict[Key, Instrument]] = {}
    for key, one in instruments.items():
        if isinstance(one, OpcUa) and is_loopback(one.host):
            servers.setdefault(urlsplit(one.endpoint).port, {})[key] = one
    served = {key for group in servers.values() for key in group}
    others = {key: one for key, one in instruments.items() if key not in served}
    return [*by_port(others), *servers.values()]


def emulator_for(
    group: Mapping[Key, Instrument], vessels: Mapping[str, EmulatedVessel]
) -> AnyEmulator:
    """The one for all the instruments on a port. Raises ValueError if there can be none."""
    (key, one), *_ = group.items()
    vessel, every = vessels[key[0]], min(one.every, _OFTEN)
    match one:
        case ezo.EzoPh():
            return EzoPhEmulator(_free_path(one.port), vessel.ph, min(_PH_READING, every / 4))
        case ezo.EzoRtd():
            return EzoRtdEmulator(
                _free_path(one.port), vessel.temperature, min(_RTD_READING, every / 4)
            )
        case ModbusInstrument():
            sensors: dict[int, Together] = {}
            for (name, _), each in group.items():
                assert isinstance(each, ModbusInstrument)
                device = sensors.setdefault(each.address, Together([]))
                device.parts.append(_sensor(each, vessels[name]))
            if not one.is_tcp:
                return ModbusBus(_free_path(one.port), sensors, one.echo)
            url = urlsplit(one.connection())
            return ModbusServer(sensors, _local(url.hostname or ""), url.port or 0)
        case Mqtt():
            _local(one.broker_settings().host)
            return MqttSensor(one, partial(vessel.value, one), min(every, _OFTEN / 2))
        case OpcUa():
            _local(one.host)
            return _opc_ua_server(one.endpoint, group, vessels)
        case SerialInstrument(driver="ezo-pmp"):
            return EzoPmpEmulator(_free_path(one.port))
        case ds18b20.Ds18b20():
            return Ds18b20Emulator(_free_path(str(one.file.parent)), vessel.temperature)
        case SpectrumLink():
            return SpectrumLinkEmulator(_free_path(one.port), vessel.spectrum, every)
        case SpectrumText():
            return SpectrumTextEmulator(_free_path(one.port), lambda: _as_text(vessel, one), every)
        case Nirone():
            return NironeEmulator(_free_path(one.port), vessel.in_light_path)
        case Nirscan():
            return NirscanEmulator(_free_path(one.port), vessel.in_light_path)
        case Neospectra(host=host) if host not in (HOST, "localhost"):
            raise ValueError(f'{host} is a place for real hardware: use host = "{HOST}"')
        case Neospectra():
            ports = one.request_port, one.reply_port
            return NeospectraEmulator(vessel.in_light_path, *ports, one.keep_open)
        case Folder():
            return AnalyserEmulator(_free_path(str(one.path)), vessel.spectrum, every)
    raise ValueError(f"there is no emulator for {one.driver}")


def _free_path(port: str) -> Path:
    if "://" in port or Path(port).parent.resolve().parts[1:2] in (("dev",), ("sys",)):
        raise ValueError(f'{port} is a place for real hardware: use a path such as "ports/a"')
    return Path(port)


def _local(host: str) -> str:
    if not is_loopback(host):
        raise ValueError(f"{host} is a place for real hardware: use 127.0.0.1")
    return host


def _sensor(one: ModbusInstrument, vessel: EmulatedVessel) -> BusSensor:
    if isinstance(one, OutputLink):
        return RelayBoard()
    if isinstance(one, hamilton.HamiltonPh):
        return ArcSensor(vessel.ph, vessel.temperature)
    if isinstance(one, hamilton.HamiltonDencytee):
        unit = next(code for code, name in hamilton.DENSITY_UNITS.items() if name == one.unit)
        return ArcSensor(vessel.od600, vessel.temperature, unit)
    if not isinstance(one, modbus.Modbus):
        raise ValueError(f"there is no emulator for {one.driver}")
    return MappedSensor(one.registers, partial(vessel.value, one))


def _opc_ua_server(
    url: str, group: Mapping[Key, Instrument], vessels: Mapping[str, EmulatedVessel]
) -> AnyEmulator:
    from fermwatch_device.emulators.opcua import Content, OpcUaServer

    values: dict[str, Callable[[], Content]] = {}
    for (name, _), one in group.items():
        assert isinstance(one, OpcUa)
        if one.cert_file or one.username:
            raise ValueError("the emulator has no logins or certificates: leave them out")
        vessel = vessels[name]
        for own, variable in one.nodes.items():
            values[variable.id] = partial(_raw, vessel, one, own)
            if variable.axis:
                values[variable.axis] = ANTARIS.points.tolist
    return OpcUaServer(url, values, min(*(one.every for one in group.values()), _OFTEN))


def _raw(vessel: EmulatedVessel, one: OpcUa, own: str) -> float | list[float]:
    variable = one.nodes[own]
    if own != SPECTRUM:
        return (vessel.value(one, own) - variable.offset) / variable.scale
    return [*map(float, (vessel.spectrum().values - variable.offset) / variable.scale)]


def _as_text(vessel: EmulatedVessel, one: SpectrumText) -> Spectrum:
    """The same shape, in as many points as the config expects."""
    values = vessel.spectrum().values
    wanted = np.linspace(0, len(values) - 1, len(one.axis) or one.points or len(values))
    return Spectrum(np.interp(wanted, np.arange(len(values)), values))
