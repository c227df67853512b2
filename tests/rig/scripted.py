"""A line whose instrument's bytes are given in advance, for printed frames and for fuzzing."""

from pathlib import Path

from fermwatch_device.driver import Station
from fermwatch_device.line import Line


class ScriptedLine(Line):
    """Each write is answered with the next of `replies`. Nothing ever waits."""

    def __init__(self, settings, replies):
        super().__init__(settings)
        self.replies, self.written, self._coming = list(replies), [], b""

    def write(self, data):
        self.written.append(data)
        self._coming += self.replies.pop(0) if self.replies else b""

    def _receive(self, deadline):
        data, self._coming = self._coming[:7], self._coming[7:]
        return data


def scripted(settings, *replies):
    """The instrument's driver, on a scripted line."""
    return settings.make_driver(
        Station(Path("/dev/null/unwritable"), ScriptedLine(settings, replies))
    )
