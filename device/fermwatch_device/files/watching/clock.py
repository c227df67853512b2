"""How old a file is, when the computer that saved it keeps another time."""

from msgspec import Struct

SLACK = 3.0  # seconds: FAT keeps times to 2 s, and saving takes a moment
LIKELY_ERROR = 75 * 60.0  # seconds: a clock that misses summer time, and has drifted too


class Clock(Struct):
    behind: float = 0.0  # seconds by which the files' clock is behind ours
    suspect: tuple[float, float] | None = None  # a file's time, and the lag that it showed

    def age(self, saved: float, now: float) -> float:
        return now - self.behind - saved

    def learn(self, saved: float, now: float, since: float, is_new: bool) -> None:
        """Learns from a file that appeared within the last `since` seconds.

        A file with an old time may be a copy, unless it `is_new` for certain. So the clock counts
        as slow only when two files, saved well apart, show the same lag.
        """
        lag, slack = now - saved, SLACK + since
        if abs(lag - self.behind) <= slack:
            self.suspect = None
        elif abs(lag) <= slack:
            self.behind, self.suspect = 0.0, None
        elif is_new or lag < min(self.behind, 0):  # no copy comes from the future
            self.behind, self.suspect = lag, None
        elif self.suspect is None or abs(lag - self.suspect[1]) > slack:
            self.suspect = saved, lag
        elif saved - self.suspect[0] > 2 * slack:
            self.behind, self.suspect = lag, None
