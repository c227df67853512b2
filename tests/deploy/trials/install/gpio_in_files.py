"""Stands in for a GPIO chip, which a container lacks. Each line's level is a file."""

from pathlib import Path

import gpiod
from gpiod.line import Value


class LineRequest:
    def __init__(self, _chip, config, consumer):
        for line, settings in config.items():
            self.set_value(line, settings.output_value)

    def set_value(self, line, value):
        Path(f"/var/lib/fermwatch/line-{line}").write_text(str(value.value))

    def get_value(self, line):
        return Value(int(Path(f"/var/lib/fermwatch/line-{line}").read_text()))

    def release(self):
        """The line keeps its level, as it may on a Pi."""


gpiod.request_lines = LineRequest
