"""A GPIO line, through the kernel's character device."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from fermwatch_device.errors import InstrumentError
from fermwatch_device.output import OFF, ON, Device, Output

if TYPE_CHECKING:
    import gpiod

_CAUSES = {
    errno.EBUSY: "another program is using it",
    errno.EINVAL: "the chip has no such line",
    errno.ENOENT: "there is no such chip: see `gpiodetect`",
    errno.EACCES: "no permission: see GPIO in docs/control.md",
    errno.EPERM: "no permission: see GPIO in docs/control.md",
}


class Gpio(Output, frozen=True, kw_only=True):
    line: Annotated[int, Meta(ge=0, le=1023)]  # on a Pi the BCM number, not that of the pin
    chip: Path = Path("/dev/gpiochip0")
    active_low: bool = False

    def is_local(self) -> bool:
        return True

    def place(self) -> str:
        return f"line {self.line} of {os.path.realpath(self.chip)}"

    def make_device(self) -> Device:
        return GpioLine(self)


class GpioLine(Device):
    """Taking a line as an output sets it. So even `read` puts it in its safe state at first."""

    def __init__(self, settings: Gpio) -> None:
        self._settings = settings
        self._request: gpiod.LineRequest | None = None

    def read(self) -> float:
        return ON if self._requested().get_value(self._settings.line).value else OFF

    def write(self, level: float, _seconds: float | None) -> None:
        request = self._requested()
        from gpiod.line import Value

        request.set_value(self._settings.line, Value.ACTIVE if level else Value.INACTIVE)

    def close(self) -> None:
        request, self._request = self._request, None
        if request:
            request.release()

    def _requested(self) -> "gpiod.LineRequest":
        if self._request is None:
            settings = self._settings
            with _explained(settings):
                import gpiod
                from gpiod.line import Direction, Value

                line = gpiod.LineSettings(
                    direction=Direction.OUTPUT,
                    active_low=settings.active_low,
                    output_value=Value.ACTIVE if settings.safe_level else Value.INACTIVE,
                )
                self._request = gpiod.request_lines(
                    str(settings.chip), {settings.line: line}, consumer="fermwatch"
                )
        return self._request


def check_line(settings: Gpio) -> None:
    """Raises InstrumentError unless the line could be taken. It changes nothing."""
    with _explained(settings):
        import gpiod

        with gpiod.Chip(str(settings.chip)) as chip:
            if chip.get_line_info(settings.line).used:
                raise OSError(errno.EBUSY, "")


@contextmanager
def _explained(settings: Gpio) -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise InstrumentError(
            "It needs gpiod. In the Fermwatch folder: pip install '.[gpio]'"
        ) from None
    except (OSError, ValueError) as error:
        cause = _CAUSES.get(getattr(error, "errno", errno.EINVAL), error)
        raise InstrumentError(f"GPIO {settings.place()} cannot be used: {cause}") from None
