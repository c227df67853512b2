"""Atlas Scientific EZO circuits. They start as they leave the factory, but calibrated."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from fermwatch_device.emulators.terminal import Emulator

_OK = "*OK"
_NUMBER = r"(-?\d+(?:\.\d+)?)"


class EzoCircuit(Emulator):
    identity: ClassVar[str]
    every = 1.0
    early_firmware = False  # it has RESPONSE in place of *OK, no RT, and no offset in its slope

    def __init__(
        self, path: Path, value: Callable[[], float | None], reply_time: float = 0.0
    ) -> None:
        super().__init__(path, reply_time)
        self.value = value  # None: no probe is connected
        self.continuous = self.says_ok = True
        self.asleep = False
        self.points = 0
        self.error = 0.0  # what the probe reads too high, until it is calibrated
        self.commands: list[str] = []  # the latest
        self._pending = b""

    def reading(self) -> str:
        raise NotImplementedError

    def answer_own(self, command: str) -> list[str]:
        raise NotImplementedError

    def reset(self) -> None:
        """A brief loss of power."""
        self.asleep, self._pending = False, b""
        self.say("*RS", "*RE")

    def say(self, *lines: str) -> None:
        self.send("".join(f"{line}\r" for line in lines if line != _OK or self.says_ok).encode())

    def tick(self) -> None:
        if self.continuous and not self.asleep:
            self.say(self.reading())

    def receive(self, data: bytes) -> None:
        *lines, self._pending = (self._pending[-64:] + data).split(b"\r")
        for line in lines:
            command = line.decode(errors="replace").lower()
            self.commands = [*self.commands[-999:], command]
            if self.asleep:
                self.asleep = False
                self.say("*WA")
            else:
                self.say(*self._answer(command))

    def _answer(self, command: str) -> list[str]:
        match command.split(","):
            case ["r"]:
                self.pause(self.reply_time)
                return [self.reading(), _OK]
            case ["i"]:
                return [f"?i,{self.identity}", _OK]
            case ["status"]:
                return ["?Status,P,5.038", _OK]
            case ["c", "0" | "1" as on]:
                self.continuous = on == "1"
            case ["*ok", "0" | "1" as on] if not self.early_firmware:
                self.says_ok = on == "1"
            case ["response", "0" | "1" as on] if self.early_firmware:
                self.says_ok = on == "1"
            case ["cal", "?"]:
                return [f"?Cal,{self.points}", _OK]
            case ["cal", "clear"]:
                self.points, self.error = 0, 0.0
            case ["sleep"]:
                self.asleep = True
                return [_OK, "*SL"]
            case _:
                return self.answer_own(command)
        return [_OK]


class EzoPhEmulator(EzoCircuit):
    identity = "pH,2.16"

    def __init__(
        self, path: Path, value: Callable[[], float | None], reply_time: float = 0.0
    ) -> None:
        super().__init__(path, value, reply_time)
        self.points = 3
        self.compensation = 25.0  # °C; recorded, and without effect on the reading
        self.slope = "99.7,100.3,-0.89"

    def reset(self) -> None:
        self.compensation = 25.0
        super().reset()

    def reading(self) -> str:
        value = self.value()
        return f"{0.0 if value is None else min(max(value + self.error, 0), 14):.3f}"

    def answer_own(self, command: str) -> list[str]:
        if found := re.fullmatch(rf"t,{_NUMBER}", command):
            self.compensation = float(found[1])
            return [_OK]
        if (found := re.fullmatch(rf"rt,{_NUMBER}", command)) and not self.early_firmware:
            self.compensation = float(found[1])
            self.pause(self.reply_time)
            return [_OK, self.reading()]
        if found := re.fullmatch(rf"cal,(mid|low|high),{_NUMBER}", command):
            self.pause(self.reply_time)
            self.points = 1 if found[1] == "mid" else min(self.points + 1, 3)
            self.error += float(found[2]) - float(self.reading())
            return [_OK]
        slope = self.slope.rpartition(",")[0] if self.early_firmware else self.slope
        answers = {"t,?": f"?T,{self.compensation:g}", "slope,?": f"?Slope,{slope}"}
        return [answers[command], _OK] if command in answers else ["*ER"]


class EzoRtdEmulator(EzoCircuit):
    identity = "RTD,2.01"
    scale = "c"

    def reading(self) -> str:
        if (value := self.value()) is None:
            return "-1023.000"
        value += self.error
        in_scales = {"c": value, "k": value + 273.15, "f": value * 1.8 + 32}
        return f"{in_scales[self.scale]:.3f}"

    def answer_own(self, command: str) -> list[str]:
        if command == "s,?":
            return [f"?S,{self.scale}", _OK]
        if command in ("s,c", "s,k", "s,f"):
            self.scale = command[-1]
            return [_OK]
        if found := re.fullmatch(rf"cal,{_NUMBER}", command):
            self.points, self.error = 1, self.error + float(found[1]) - float(self.reading())
            return [_OK]
        return ["*ER"]
