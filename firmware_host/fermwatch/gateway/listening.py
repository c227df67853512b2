"""What the three servers share: refusing a client, and failing to listen."""

import logging
from functools import lru_cache

from fermwatch.gateway.settings import Allowing, Listening

log = logging.getLogger(__name__)


def admit(protocol: str, settings: Allowing, client: str) -> bool:
    admitted = settings.admits(client)
    if not admitted:
        _log_refusal(protocol, client)
    return admitted


@lru_cache(maxsize=256)  # a PLC tries again many times a second
def _log_refusal(protocol: str, client: str) -> None:
    log.warning("%s: refused %s, which is not in `allow`", protocol, client)


class CannotListen(Exception):
    """A restart may help: the port may come free, or the address come up later."""

    def __init__(self, table: str, settings: Listening) -> None:
        super().__init__(
            f"[{table}] cannot listen on {settings.listen}: "
            "is the port taken or below 1024, or the address not this machine's?"
        )
