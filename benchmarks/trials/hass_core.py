"""Home Assistant's core and MQTT integration, run by its own Python: FOLDER PORT USER.

For each line on standard input it prints all states as JSON. A line that names a button presses it.
"""

import asyncio
import json
import logging
import os
import sys

from homeassistant import bootstrap, config_entries, core, loader


async def main(folder, port, user):
    logging.basicConfig(level=logging.WARNING)
    hass = core.HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    hass.config.components |= {"http", "file_upload"}  # no web server is wanted
    await hass.async_start()
    login = {"username": user, "password": os.environ["PASSWORD"]}
    entry = config_entries.ConfigEntry(
        domain="mqtt",
        title="MQTT",
        data={"broker": "127.0.0.1", "port": int(port), "protocol": "5", **login},
        options={},
        source="user",
        version=2,
        minor_version=1,
        unique_id=None,
        discovery_keys={},
        subentries_data=None,
    )
    await hass.config_entries.async_add(entry)
    while line := await asyncio.to_thread(sys.stdin.readline):
        if line.strip():
            await hass.services.async_call("button", "press", {"entity_id": line.strip()}, True)
        states = {s.entity_id: {"state": s.state, **s.attributes} for s in hass.states.async_all()}
        print(json.dumps(states), flush=True)
    await hass.async_stop()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
