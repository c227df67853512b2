"""The verdict beside a simulated crop whose true history is known, minute by minute.

The oracle shares no code with the verdict. It keeps every minute, where the node keeps a summary,
so it allows a few minutes or percent at each threshold, and nothing else.
"""

import random
import re
from dataclasses import dataclass, field

import pytest

from fermwatch_device.samples import Fault, Reading
from rig.machine import Machine

PROBES = """kind = "storage"
instruments = [
  {{ driver = "ezo-rtd", port = "t{0}", every = "1m" }},
  {{ driver = "ezo-ph", port = "p{0}", every = "1m" }},
]
pitching = {{ notice_age = "8h", test_age = "16h", max_age = "30h", count_valid = "6h" }}
"""
TEST_AGE, MAX_AGE, COUNT_VALID = 16 * 60, 30 * 60, 6 * 60  # minutes


@dataclass
class Crop:
    """Each list has an item for each minute since the harvest."""

    beer: float
    cooling: int  # minutes of the cool-down that it came with
    celsius: list = field(default_factory=list)
    ph: list = field(default_factory=list)
    seen: list = field(default_factory=list)
    counts: dict = field(default_factory=dict)  # by entry: minute and percent

    @property
    def age(self):
        return len(self.celsius)

    def minutes(self, test, since=0):
        return sum(
            s and test(t) for t, s in zip(self.celsius[since:], self.seen[since:], strict=True)
        )

    def warmth(self, since):
        pairs = zip(self.celsius[since:], self.seen[since:], strict=True)
        return sum(max(t - 4, 0) for t, seen in pairs if seen) / 60

    def not_fit(self):
        """Why it is not, if it is not."""
        valid = [at for at, _ in self.counts.values() if self.age - at <= COUNT_VALID + 1]
        counted = max(valid, default=None)

        def open_doubt(amount, threshold, slack):
            if amount(0) < threshold + slack:
                return False
            return counted is None or amount(counted) > threshold / 8 + slack

        # A vessel's first hour is its filling, in which nobody can tell the probe from the yeast.
        cooled = max(self.cooling + 30, 90)
        risen = [at for at, ph in enumerate(self.ph) if ph >= self.beer + 0.35 and self.seen[at]]
        reasons = {
            "too old": self.age > MAX_AGE,
            "old": self.age > TEST_AGE and counted is None,
            "dead": any(percent >= 5 for _, percent in self.counts.values()),
            "frozen": self.minutes(lambda t: t < -1.1) >= 8,
            "cooked": self.minutes(lambda t: t > 41) >= 8,
            "hot": open_doubt(lambda since: self.minutes(lambda t: t > 26, since), 2, 3),
            "warm now": self.celsius[-1] > 4.2,
            "cold now": self.celsius[-1] < 0.3,
            "not seen now": not any(self.seen[-5:]),
            "very warm": self.warmth(cooled) > 50,
            "warm": open_doubt(lambda since: self.warmth(max(since, cooled)), 4, 1),
            "cold": open_doubt(lambda since: self.minutes(lambda t: t < 0.3, since), 60, 5),
            "unseen": open_doubt(lambda since: self.seen[since:].count(False), 120, 25),
            "autolysed": self.seen[-8:] == [True] * 8 and min(self.ph[-8:]) >= self.beer + 0.55,
            "pH up": len(risen) > 8 and (counted is None or counted < risen[0] - 3),
        }
        return [name for name, holds in reasons.items() if holds]

    def bears_out(self, reason):
        """Whether a reason is true. One that the oracle does not know fails the test."""
        seen = [t for t, seen in zip(self.celsius, self.seen, strict=True) if seen]
        slack = (
            4
            + 0.06 * self.age**0.5
            + 3 * len(re.findall("01", "".join(map(str, map(int, self.seen)))))
        )
        checks = {
            r"Stored for under an hour": lambda: self.age <= 61,
            r"Stored for (.+)": lambda span: near(span, self.age, 1),
            r"Kept at or below 4 °C": lambda: (
                self.minutes(lambda t: t > 4.2) <= 2 and self.seen.count(False) <= 5 + slack
            ),
            r"At or below 4 °C whenever it was measured": lambda: (
                self.minutes(lambda t: t > 4.2) <= 2
            ),
            r"Otherwise at or below 4 °C whenever it was measured": lambda: self.warmth(400) < 0.5,
            r"Its cool-down from (.+) °C took (?:at least )?(.+)": lambda top, span: (
                float(top) <= max(seen) + 0.2
                and minutes(span) <= self.minutes(lambda t: t > 3.8) * 1.1 + slack
            ),
            r"Under 0.1 degree-hours above 4 °C.*": lambda: max(seen) > 3.8,
            r"([\d.]+) degree-hours above 4 °C": lambda amount: (
                abs(float(amount) - self.warmth(0))
                <= 0.05 * self.warmth(0) + slack * (max(seen) - 3) / 60
            ),
            r"([\d.]+) degree-hours above 4 °C, besides its cool-down": lambda amount: (
                float(amount) <= 1.05 * self.warmth(0) + slack * (max(seen) - 3) / 60
            ),
            r"(.+) at or below -1 °C, where it may freeze": lambda span: near(
                span, self.minutes(lambda t: t < -1), slack
            ),
            r"(.+) at or above (\d+) °C": lambda span, level: near(
                span, self.minutes(lambda t: t > int(level)), slack
            ),
            r"(\d.+) below 0.5 °C": lambda span: near(span, self.minutes(lambda t: t < 0.5), slack),
            r"No temperature record for (.+), when it may have been warm": lambda span: (
                near(span, self.seen.count(False), slack) and max(seen) > 3.8
            ),
            r"No temperature record for (.+)": lambda span: near(
                span, self.seen.count(False), slack
            ),
            r"It is above 4 °C": lambda: seen[-1] > 3.8,
            r"It is below 0.5 °C": lambda: seen[-1] < 0.7,
            r"It has only just been above 4 °C": lambda: max(self.celsius[-16:]) > 3.8,
            r"A temperature alarm has not ended": lambda: (
                not all(0.9 < t < 3.6 for t in seen[-15:])
            ),
            r"There is no (?:temperature|pH) reading": lambda: not self.seen[-1],
            r"The pH at the start is not known yet": lambda: sum(self.seen) < 7,
            r"Its pH at the start is not known": lambda: not any(self.seen[:120]),
            r"pH is under its limit of (.+)": lambda limit: (
                self.ph[-1] < float(limit) + 0.03 and abs(float(limit) - self.beer - 0.3) < 0.08
            ),
            r"pH has risen past (.+)": lambda level: max(self.ph) > float(level) - 0.03,
            r"pH is drifting": lambda: max(self.ph) > self.beer + 0.01,
            r"pH was drifting in \w": lambda: max(self.ph) > self.beer + 0.01,
            r"pH is ([\d.]+)": lambda level: abs(float(level) - self.ph[-1]) < 0.05,
            r"pH (.+) is not that of yeast slurry": lambda level: float(level) > 4.8,
            r"pH is above 4.8, which is high for slurry": lambda: self.ph[-1] > 4.78,
            r"(.+) % dead cells counted(?: in [vw])?": lambda percent: (
                float(percent) in [percent for _, percent in self.counts.values()]
            ),
            r"Dead cells were not counted": lambda: not self.counts,
            r"Dead cells were last counted (.+) ago": lambda span: near(
                span, self.age - max(at for at, _ in self.counts.values()), 1
            ),
        }
        matches = ((re.fullmatch(pattern, reason), check) for pattern, check in checks.items())
        return next(check(*found.groups()) for found, check in matches if found)


def minutes(spoken):
    number, unit = spoken.split()
    return float(number) * {"s": 1 / 60, "min": 1, "h": 60, "days": 1440}[unit]


def near(spoken, true, slack):
    return abs(minutes(spoken) - true) <= slack + 0.05 * true


class Cellar:
    """One crop, in one of two brinks."""

    def __init__(self, folder, seed):
        self.draw = draw = random.Random(seed)
        self.pi = Machine(folder, f"{PROBES.format(1)}[vessels.w]\n{PROBES.format(2)}")
        self.crop = Crop(round(draw.uniform(4.1, 4.4), 2), draw.choice([0, 0, 100, 200]))
        self.where, self.level, self.rise = "v", draw.uniform(1.5, 3), 0.0
        self.entered, self.checked, self.fit_minutes, self.origin = False, None, 0, {}

    def run(self, length, celsius=None, seen=True):
        pi, crop, draw = self.pi, self.crop, self.draw
        for _ in range(length):
            pi.true += 60
            warm = 8 * max(1 - crop.age / crop.cooling, 0) if crop.cooling else 0
            crop.celsius.append(self.level + warm if celsius is None else celsius)
            crop.ph.append(crop.beer + self.rise)
            crop.seen.append(bool(seen))
            for name, vessel in pi.node.vessels.items():
                true = (crop.celsius[-1], crop.ph[-1]) if name == self.where else (3.0, 7.0)
                for label, quantity, value, noise in (
                    ("ezo-rtd", "temperature", true[0], 0.03),
                    ("ezo-ph", "ph", true[1], 0.005),
                ):
                    if seen:
                        pi.node.receive(
                            vessel, label, (Reading(quantity, draw.gauss(value, noise)),)
                        )
                    elif seen is not None:
                        pi.node.receive(vessel, label, Fault("No reply"))
            pi.node.flush(pi.node.tick())
            self.check()

    def check(self):
        said, crop = self.pi.latest[f"{self.where}/verdict"], self.crop
        if not self.entered:
            assert said.verdict != "fit"
            return
        self.fit_minutes += said.verdict == "fit"
        if said.verdict == "fit" and (crop.age % 5 == 0 or said is not self.checked):
            assert crop.not_fit() == [], said.reasons
        if said is not self.checked and crop.age:
            self.checked = said
            assert [r for r in said.reasons.split("; ") if not crop.bears_out(r)] == [], (
                said.reasons
            )

    def enter_batch(self):
        """On time, late, or with a wrong start that is then mended."""
        pi, draw = self.pi, self.draw
        if draw.random() < 0.5:
            pi.do("set_state", state="empty")
        self.run(draw.choice([0, 20, 150]))
        if draw.random() < 0.3:
            self.run(40, draw.choice([-4, 12, 30]))
        ph, slip = draw.choice([None, self.crop.beer]), draw.random() < 0.3
        pi.do("start_batch", name="G4", started=None if slip else pi.ago(self.crop.age), ph=ph)
        if slip:
            pi.do("mend_batch", batch="G4", started=pi.ago(self.crop.age))
        self.entered, self.checked = True, pi.latest["v/verdict"]
        self.run(self.crop.cooling + 60)

    def count(self, percent):
        crop, ago = self.crop, self.draw.choice([0, 30, 200])
        if crop.age - ago <= max(self.origin.get("moved", 0), 1):
            ago = 0
        at = self.pi.ago(ago) if ago else None
        reply = self.pi.do("lab", vessel=self.where, quantity="dead_cells", value=percent, at=at)
        crop.counts[reply.result["id"]] = crop.age - ago, percent
        self.origin[reply.result["id"]] = self.where

    def mend(self):
        for entry, (at, percent) in list(self.crop.counts.items())[-1:]:
            if percent == 2:
                self.pi.do("mend", vessel=self.origin[entry], entry=entry, value=20)
                self.crop.counts[entry] = at, 20
            else:
                self.pi.do("withdraw", vessel=self.origin[entry], entry=entry)
                del self.crop.counts[entry]

    def move(self):
        target = "w" if self.where == "v" else "v"
        self.pi.do("move", vessel=self.where, to=target)
        self.where, self.origin["moved"] = target, self.crop.age
        self.checked = self.pi.latest[f"{target}/verdict"]
        self.run(45)

    def power_cut(self):
        off, crop = self.draw.choice([10, 200]), self.crop
        crop.celsius += [self.level] * off
        crop.ph += [crop.ph[-1]] * off
        crop.seen += [False] * off
        self.pi.node.flush(self.pi.node.now(), sync=True)
        self.pi.reboot(60 * off)

    def restart(self):
        self.pi.node.flush(self.pi.node.now(), sync=True)
        self.pi.start()

    def excursion(self):
        celsius, length = (
            self.draw.choice([-4, 0.0, 5, 8, 14, 30, 45]),
            self.draw.choice([4, 15, 70]),
        )
        self.run(length, celsius)
        alarm = "temperature_high" if celsius > 4 else "temperature_low"
        assert length < 15 or self.pi.latest[f"{self.where}/alarm/{alarm}"].active

    def spoil(self):
        self.rise += 0.2
        self.run(15)
        assert self.rise < 0.3 or self.pi.latest[f"{self.where}/alarm/ph_high"].active


def live(cellar, troubles):
    draw = cellar.draw
    harmless = [
        cellar.restart,
        cellar.move,
        lambda: cellar.count(1),
        lambda: cellar.run(10, seen=False),
    ]
    for _ in range(10):
        draw.choice(harmless + troubles)()
        cellar.run(draw.choice([3, 40, 160]))
    assert not cellar.pi.node.alarms.active("internal_error")
    cellar.pi.close()


@pytest.mark.parametrize("seed", range(16))
def test_fit_is_never_said_of_unfit_yeast_and_each_reason_is_true(tmp_path, seed):
    cellar = Cellar(tmp_path, seed)
    cellar.enter_batch()
    troubles = [cellar.excursion, cellar.excursion, cellar.spoil, cellar.power_cut, cellar.mend]
    troubles += [lambda: cellar.count(cellar.draw.choice([2, 2, 9]))]
    troubles += [lambda: cellar.run(150, seen=cellar.draw.choice([False, None]))]
    live(cellar, troubles)


@pytest.mark.parametrize("seed", range(4))
def test_a_healthy_crop_is_fit_and_raises_nothing(tmp_path, seed):
    cellar = Cellar(tmp_path, seed)
    cellar.pi.do("start_batch", name="G4")
    cellar.pi.do("set_state", vessel="w", state="empty")
    cellar.entered = True
    cellar.run(cellar.crop.cooling + 30)
    start, cellar.fit_minutes = cellar.crop.age, 0
    for action in (cellar.restart, cellar.move, cellar.restart, cellar.move):
        action()
        cellar.run(100)
    assert cellar.fit_minutes >= 0.97 * (cellar.crop.age - start)
    raised = {
        m.alarm
        for m in cellar.pi.latest.values()
        if getattr(m, "message", "Normal") != "Normal" and hasattr(m, "alarm")
    }
    assert raised <= {"storage_age"}
    cellar.pi.close()
