"""Work that other threads hand to the daemon's loop, and the means to wake that loop."""

import select
import socket
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

Job = Callable[[], None]
Post = Callable[[Job], None]
"""Has a function run by the loop, under the node's lock."""


class Mailbox:
    def __init__(self) -> None:
        self.jobs: deque[Job] = deque()
        self._reader, self._writer = socket.socketpair()
        self._writer.setblocking(False)

    def post(self, job: Job) -> None:
        """Safe from any thread, and from a signal handler."""
        self.jobs.append(job)
        self.wake()

    def wake(self) -> None:
        with suppress(OSError):  # the socket is full, so the loop will wake anyway
            self._writer.send(b".")

    def wait(self, reading: list[Any], writing: list[Any], seconds: float) -> tuple[bool, bool]:
        """Ends early if woken. Gives whether the sockets can be read, and whether written."""
        try:
            readable, writable, _ = select.select(
                [self._reader, *reading], writing, [], max(0, seconds)
            )
        except (OSError, ValueError):  # a driver's thread has found the connection dead
            return False, False
        if self._reader in readable:
            self._reader.recv(4096)
            readable.remove(self._reader)
        return bool(readable), bool(writable)
