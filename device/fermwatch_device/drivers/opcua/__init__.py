"""Values, or a spectrum, from an OPC UA server."""

from typing import Any

from fermwatch_device.driver import Driver, Station
from fermwatch_device.drivers.opcua.settings import OpcUaSettings
from fermwatch_device.samples import SPECTRUM


class OpcUa(OpcUaSettings, frozen=True, kw_only=True):
    def make_driver(self, station: Station) -> Driver[Any]:
        # asyncua is large, and a command that only reads the config does without it.
        from fermwatch_device.drivers.opcua.spectrum import SpectrumDriver
        from fermwatch_device.drivers.opcua.values import ValuesDriver

        return (SpectrumDriver if SPECTRUM in self.nodes else ValuesDriver)(self, station)
