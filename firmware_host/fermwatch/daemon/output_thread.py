"""One output's thread. It takes no lock of the node's, and never touches the disk or the log."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from threading import Event, Thread

from fermwatch.core.control.lease import Lease
from fermwatch.core.now import Now
from fermwatch.daemon import output_watchdog
from fermwatch_device.errors import InstrumentError
from fermwatch_device.output import OFF, Device, Output

LAST_TRIES = 3
NOT_EMULATED = "The vessel is simulated, and this is no emulator: it is left alone"


class OutputThread(Thread):
    def __init__(
        self,
        lease: Lease,
        simulated: bool,
        clock: Callable[[], Now],
        predecessors: Sequence["OutputThread"],
    ) -> None:
        super().__init__(name=lease.settings.place(), daemon=True)
        self.lease, self.simulated, self._clock = lease, simulated, clock
        self.left_unsafe: str | None = None  # why it may not be safe, once the thread has ended
        self._predecessors = list(predecessors)
        self._woken, self._stopping = Event(), False

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()

    def run(self) -> None:
        while self._predecessors:  # they may still be making the same device safe
            self._predecessors.pop().join()
        device = self.lease.settings.make_device()
        try:
            while not self._stopping:
                wait = self.lease.wait(now := self._clock())
                needs_watchdog = self.lease.doses_with_no_timer(now)
                output_watchdog.report(self.name, needs_watchdog)
                if wait:
                    self._woken.wait(min(wait, output_watchdog.PERIOD) if needs_watchdog else wait)
                    self._woken.clear()
                else:
                    self._exchange(device)
        finally:
            self.left_unsafe = make_safe(self.lease.settings, device, self.simulated)
            output_watchdog.report(self.name, False)

    def _exchange(self, device: Device) -> None:
        try:
            self.lease.exchange(EmulatorOnly(device) if self.simulated else device, self._clock)
        except Exception as error:
            self.lease.fail(cause_of(error))
            if not self.lease.settings.is_local():  # a GPIO line that is let go is undefined
                with suppress(Exception):
                    device.close()


class EmulatorOnly(Device):
    """Every exchange starts with `read`, so none goes further with a real device."""

    def __init__(self, device: Device) -> None:
        self._device = device

    def read(self) -> float:
        if not self._device.is_emulator():
            raise InstrumentError(NOT_EMULATED)
        return self._device.read()

    def write(self, level: float, seconds: float | None) -> None:
        self._device.write(level, seconds)

    def dose(self, millilitres: float, seconds: float) -> None:
        self._device.dose(millilitres, seconds)


def make_safe(settings: Output, device: Device, simulated: bool) -> str | None:
    """Sets the safe state at once, and lets go of the device. Gives the cause if that fails."""
    cause = None
    for _ in range(LAST_TRIES):
        try:
            if simulated and not device.is_emulator():
                return None
            device.write(settings.safe_level, None)
            if (device.read() > OFF) == (settings.safe_level > OFF):
                return None
            cause = "It does not take its safe state"
        except Exception as error:
            cause = cause_of(error)
        finally:
            with suppress(Exception):
                device.close()
    return cause


def cause_of(error: Exception) -> str:
    if isinstance(error, InstrumentError | OSError):
        return str(error)
    return f"Its driver failed ({type(error).__name__}: {error})"
