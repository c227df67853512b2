"""A running node with one vessel, whose spectrometer the test speaks for."""

import csv
import io
import signal

from fermwatch_device.emulators.streaming import SpectrumLinkEmulator
from rig.commands import fermwatch
from rig.daemon import Daemon
from rig.models import od_model, spectrum
from rig.waiting import until

SPECTROMETER = '[vessels.fv1]\ninstruments = [{ driver = "spectrum-link", port = "nir" }]\n'
VESSEL = SPECTROMETER + 'models = ["od.onnx"]\nlimits.od600 = { high = 100, delay = "0s" }\n'
LIVE, BACKFILL = "fermwatch/n1/fv1/reading/od600", "fermwatch/n1/fv1/backfill/reading/od600"
HIGH = "fermwatch/n1/fv1/alarm/od600_high"


class Cellar:
    def __init__(self, folder, broker, listener, vessel=VESSEL):
        od_model(folder / "od.onnx")
        self.folder, self.listener = folder, listener
        self.spectrometer = SpectrumLinkEmulator(folder / "nir")
        self.daemon = Daemon(folder, broker, vessel)

    def __enter__(self):
        self.spectrometer.start()
        return self.start()

    def __exit__(self, *_):
        try:
            self.daemon.stop()
        finally:
            self.spectrometer.stop()

    def start(self):
        """Returns once the daemon is reading the port."""
        self.daemon.start()
        until(
            lambda: self.daemon.process.poll() is not None or self.daemon.holds(self.folder / "nir")
        )
        return self

    def send(self, *ods):
        for od in ods:
            self.spectrometer.send(self.spectrometer.encode(spectrum(od)))

    def measure(self, od):
        self.send(od)
        return self.listener.wait(LIVE, value=od)

    def reload(self, vessel=None):
        if vessel:
            self.daemon.configure(vessel)
        before = len(self.listener.on("fermwatch/n1/event"))
        self.daemon.process.send_signal(signal.SIGHUP)
        return until(lambda: self.listener.on("fermwatch/n1/event")[before:])[-1]["message"]

    def cli(self, *args, **options):
        return fermwatch(*args, cwd=self.folder, **options)

    def history(self, *args):
        return list(csv.DictReader(io.StringIO(self.cli("history", "fv1", *args).stdout)))
