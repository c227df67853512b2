"""The gateway's loop: the broker in, and each change out to every protocol."""

import asyncio
import logging
import signal
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from paho.mqtt.client import MQTTMessage

from fermwatch import systemd
from fermwatch.client.async_feed import post_to_loop, until
from fermwatch.client.feed import Feed
from fermwatch.client.known import KnownNodes
from fermwatch.config.broker import BrokerSettings
from fermwatch.gateway.loop_connection import LoopConnection
from fermwatch.gateway.point import Output, Point
from fermwatch.gateway.settings import GatewaySettings
from fermwatch.gateway.table import PointTable
from fermwatch.spelling import sentence
from fermwatch_device.brokers.client import Login

LEAVES = (
    *("health", "alarm/+", "+/info", "+/batch", "+/alarm/+", "+/verdict", "+/growth"),
    *("+/control/+", "+/reading/+"),
)
TICK = 0.25  # seconds, and so the most by which a value outlives its time
GATHERING = 0.02  # seconds for which a burst of messages may gather before a sweep
LOADING = 5.0  # seconds for which the start waits for the broker
SAVING = 30.0  # seconds between saves of the known nodes

log = logging.getLogger(__name__)


class Gateway(Feed):
    """Any fault of its own ends it. Every client notices that, and none would notice a freeze."""

    connection_type = LoopConnection

    def __init__(
        self, broker: BrokerSettings, login: Login | None, node: str | None, state: Path
    ) -> None:
        """`state` is the stem of its files' paths."""
        super().__init__(broker, None, post_to_loop(), login, node, LEAVES)
        self.table = PointTable(self.fleet, self._tell)
        self.outputs: list[Output] = []
        self._loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[None] = self._loop.create_future()
        self._sweeping: asyncio.TimerHandle | None = None
        self._known = KnownNodes(state.with_name(f"{state.name}-nodes.json"))
        for name in [node] if node else self._known.nodes:
            self.follow(name)
            if name in self._known.nodes:
                self._known.nodes[name].recall(self, name)

    async def run(self, outputs: list[Output]) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._end)
        async with AsyncExitStack() as started:
            started.callback(self.close)
            # A client that comes straight back must find its points: few would ask for them again.
            await until(lambda: self.state not in ("connecting", "loading"), LOADING)
            self._sweep()
            for output in outputs:
                await output.start()
                started.push_async_callback(output.stop)
                started.callback(self.outputs.clear)
                output.update(list(self.table.points.values()))
                self.outputs.append(output)
            systemd.notify("READY=1")
            await self._keep_ticking()

    def connected(self) -> None:
        log.info("Connected to the broker")
        super().connected()

    def lost(self, cause: str, login_refused: bool) -> None:
        if cause != self.cause:
            log.warning("%s", sentence(cause))
        super().lost(cause, login_refused)
        self._sweep_soon()

    def received(self, message: MQTTMessage) -> None:
        try:
            super().received(message)
            _, name, topic = message.topic.split("/", 2)
            if not self.table.heard(name, topic, time.time()):
                self._sweep_soon()
        except Exception as error:
            self._end(error)

    async def _keep_ticking(self) -> None:
        save_at = 0.0
        while not self._ended.done():
            self._sweep()
            for output in self.outputs:
                output.tick()
            if self.state == "live" and time.monotonic() >= save_at:
                save_at = time.monotonic() + SAVING
                self._save()
            systemd.notify("WATCHDOG=1")
            await asyncio.wait([self._ended], timeout=TICK)
        self._save()
        await self._ended

    def _save(self) -> None:
        self._known.note(self)
        self._known.save()

    def _sweep_soon(self) -> None:
        if self._sweeping is None and self.state != "loading":
            self._sweeping = self._loop.call_later(GATHERING, self._sweep)

    def _sweep(self) -> None:
        self._sweeping = None
        try:
            self.table.sweep(time.time(), self.state in ("loading", "live"))
        except Exception as error:
            self._end(error)

    def _tell(self, changed: list[Point]) -> None:
        for output in self.outputs:
            output.update(changed)

    def _end(self, error: Exception | None = None) -> None:
        with suppress(asyncio.InvalidStateError):
            if error:
                self._ended.set_exception(error)
            else:
                self._ended.set_result(None)


async def serve(
    settings: GatewaySettings,
    broker: BrokerSettings,
    login: Login | None,
    node: str | None,
    state: Path,
) -> None:
    """Runs until it is told to stop. Only the protocols in use are imported."""
    log.info("Serving %s", f"the node {node} alone" if node else "every node on the broker")
    gateway = Gateway(broker, login, node, state)
    outputs: list[Output] = []
    if settings.modbus:
        from fermwatch.gateway.modbus import ModbusOutput

        outputs.append(ModbusOutput(settings.modbus, gateway.table.points))
    if settings.opcua:
        from fermwatch.gateway.opcua.server import OpcUaOutput

        outputs.append(OpcUaOutput(settings.opcua, state))
    if settings.prometheus:
        from fermwatch.gateway.prometheus import PrometheusOutput

        outputs.append(PrometheusOutput(settings.prometheus, gateway.table.points))
    if settings.sparkplug:
        from fermwatch.gateway.sparkplug.output import SparkplugOutput

        outputs.append(SparkplugOutput(settings.sparkplug, gateway.table, broker, login, node))
    await gateway.run(outputs)
