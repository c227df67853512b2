import numpy as np
import pytest

from fermwatch_device.durations import HOUR
from fermwatch_device.emulators.plant import BATCH, Fermenter, Reactor, Storage

DAY = np.arange(0, BATCH, 600.0)


def test_spectra_lie_on_the_axis_of_a_real_antaris(data):
    with (data / "spectra" / "antaris2_leaves.csv").open() as file:
        measured = [float(cell) for cell in file.readline().split(",")[4:]]
    assert Fermenter().spectrum(0).axis.points == pytest.approx(measured, abs=0.005)


def test_water_absorbs_most_at_1450_and_1935_nm():
    spectrum = Fermenter().spectrum(0)
    nm = 1e7 / spectrum.axis.points
    for band in (1450, 1935):
        near = abs(nm - band) < 150
        assert nm[near][spectrum.values[near].argmax()] == pytest.approx(band, abs=15)


def test_batches_differ_but_repeat_with_the_seed():
    first = Fermenter(1).spectrum(HOUR).values
    assert np.array_equal(first, Fermenter(1).spectrum(HOUR).values)
    assert not np.allclose(first, Fermenter(2).spectrum(HOUR).values)
    assert not np.allclose(first, Fermenter(1).spectrum(BATCH + HOUR).values)


@pytest.mark.parametrize("batch", [0, 1, 500])
def test_each_batch_grows_to_a_plateau(batch):
    od = np.array([Fermenter().od600(batch * BATCH + t) for t in DAY])
    assert od[0] < 0.15 < 1.8 < od[-1] < 2.2
    assert (np.diff(od) > 0).all()


def test_the_reactor_stays_within_the_published_points():
    assert all(30 < Reactor().temperature(t) < 70 and 3.5 < Reactor().ph(t) < 7.5 for t in DAY)


def test_the_tank_loses_its_cooling_in_every_other_batch():
    warmest = [max(Storage().temperature(n * BATCH + t) for t in DAY) for n in range(3)]
    assert [t > 4 for t in warmest] == [True, False, True]
