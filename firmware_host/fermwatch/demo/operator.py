"""The demo's operator, who starts batches and takes grab samples by MQTT, as a person would."""

import asyncio
from contextlib import suppress
from itertools import count
from typing import Any

from fermwatch.client.async_feed import AsyncFeed
from fermwatch.demo.site import NODE, Plant
from fermwatch.demo.table import lab_result
from fermwatch_device.durations import HOUR
from fermwatch_device.emulators.plant import BATCH, Fermenter
from fermwatch_device.errors import InputError

SAMPLED = (3, 7, 10, 13, 16, 20)  # hours into each batch
PROPERTIES = {"medium": "water", "tuff": "shivyrtuin", "dose": 2}


async def work(feed: AsyncFeed, plant: Plant) -> None:
    async def send(vessel: str, command: str, **args: Any) -> None:
        with suppress(InputError):  # a viewer may have done it first, from the dashboard
            await feed.ask(NODE, command, {"vessel": vessel, **args})

    async def wait(until: float) -> None:
        await asyncio.sleep(max(until - plant.time(), 0) / plant.speed)

    for number in count(1):
        start = (number - 1) * BATCH
        await wait(start + 0.1 * HOUR)
        await send("fermenter", "start_batch", name=f"F{number}")
        await send("reactor", "start_batch", name=f"E{number}")
        await send("storage", "start_batch", name=f"Y{number}", ph=4.25, properties=PROPERTIES)
        for hours in SAMPLED:
            await wait(start + hours * HOUR)
            value = lab_result(Fermenter(plant.seed), plant.time())
            await send("fermenter", "lab", quantity="od600", value=value)
        await wait(start + BATCH - 0.5 * HOUR)
        await send("fermenter", "end_batch", good=True)
        await send("reactor", "end_batch")
        await send("storage", "end_batch")
