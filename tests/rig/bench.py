from queue import SimpleQueue

from fermwatch_device.acquisition import Acquisition
from fermwatch_device.drivers import settings_type
from fermwatch_device.samples import Fault
from rig.waiting import until


def instrument(driver, port=None, **settings):
    if port is not None:
        settings["port"] = str(port)
    return settings_type(driver)(driver=driver, **{"every": 0.02} | settings)


class Bench:
    """Instruments of one vessel, running on their threads, with all that they emit."""

    def __init__(self, folder, *instruments, temperature=...):
        self.samples = []
        self.acquisition = Acquisition(lambda key, s: self.samples.append((key[1], s)), folder)
        self.key = ("v", instruments[0].label)
        if temperature is not ...:
            self.acquisition.set_temperature(self.key, temperature)
        self.update(*instruments)

    def update(self, *instruments):
        self.acquisition.update({("v", one.label): one for one in instruments})

    def of(self, label=None, since=0):
        return [sample for name, sample in self.samples[since:] if name == (label or self.key[1])]

    def next(self, wanted=lambda _: True, label=None):
        """The first sample from now on that is as wanted."""
        since = len(self.samples)
        return until(lambda: [s for s in self.of(label, since) if wanted(s)])[0]

    def fault(self, words="", label=None):
        return self.next(lambda s: isinstance(s, Fault) and words in s.reason, label)

    def reading(self, label=None, **fields):
        def wanted(sample):
            first = sample[0] if isinstance(sample, tuple) else None
            return first and all(getattr(first, name) == v for name, v in fields.items())

        return self.next(wanted, label)[0]

    def ask(self, action, **args):
        answers = SimpleQueue()
        self.acquisition.request(self.key, action, args, lambda *answer: answers.put(answer))
        return answers.get(timeout=30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.acquisition.stop()
