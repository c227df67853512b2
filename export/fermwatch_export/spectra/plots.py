"""The figures of a calibration's report."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from fermwatch_device.samples import Floats
from fermwatch_export.spectra.calibration import Calibration
from fermwatch_export.spectra.cars import Selection
from fermwatch_export.spectra.dataset import Dataset
from fermwatch_export.spectra.domain import REJECT
from fermwatch_export.spectra.interpreting import coefficients

BLUE, GREY, ORANGE, RED = "#1f62a8", "#9aa4b1", "#d98200", "#c0322b"
MAX_SPECTRA, MAX_NAMES = 60, 30
NAME_WIDTH = 48  # characters in a line


def predictions(calibration: Calibration, pls: Calibration, data: Dataset) -> Figure:
    figure, panels = _panels(1 if pls is calibration else 2, 4.2)
    for axes, shown in zip(panels, (calibration, pls), strict=False):
        axes.axline((data.training.y.min(),) * 2, slope=1, color=GREY, linewidth=1)
        y, counted = data.training.y, shown.counted
        axes.plot(y[counted], shown.held_out[counted], ".", color=BLUE)
        if not counted.all():
            axes.plot(y[~counted], shown.held_out[~counted], "x", color=GREY, label="no value")
            axes.legend(loc="upper left")
        axes.set(xlabel=f"Lab {_quantity(data)}", ylabel="Predicted")
        axes.set_title(f"{shown.method}: RMSEP {shown.error:.3g}")
    panels[-1].sharey(panels[0])
    return figure


def residuals(calibration: Calibration) -> Figure:
    """Batches go down the side, where their names have room. Many are shown by number."""
    training = calibration.training
    errors = calibration.held_out - training.y
    numbers = {name: number for number, name in enumerate(dict.fromkeys(training.batches or ()), 1)}
    places = [numbers[name] for name in training.batches or ()]
    if not training.has_batches or len(numbers) > MAX_NAMES:
        figure, [axes] = _panels(1, 3.6)
        axes.axhline(0, color=GREY, linewidth=1)
        if training.has_batches:
            axes.set_xlabel("Batch, by its number in the table below")
        else:
            places = list(range(1, len(errors) + 1))
            axes.set_xlabel("Sample")
        axes.plot(places, errors, ".", color=BLUE)
        axes.set_ylabel("Predicted minus lab")
        return figure
    labels = [textwrap.fill(name, NAME_WIDTH) for name in numbers]
    lines = len(labels) * max(len(label.splitlines()) for label in labels)
    figure = Figure((9, min(1.2 + 0.22 * lines, 10)), layout="constrained")
    axes = figure.subplots()
    axes.axvline(0, color=GREY, linewidth=1)
    axes.plot(errors, places, ".", color=BLUE)
    axes.set_yticks(list(numbers.values()), labels, size=9)
    axes.set(xlabel="Predicted minus lab", ylim=(len(labels) + 0.5, 0.5))
    return figure


def spectra(calibration: Calibration, data: Dataset, chosen: Floats) -> Figure:
    figure = Figure((9, 5.2))
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    figure.subplots_adjust(0.1, 0.1, 0.98, 0.97, hspace=0.08)
    axis = np.array(data.spectral.axis)
    x = data.training.spectra
    shown = x[:: -(-len(x) // MAX_SPECTRA)]
    # How far the prediction moves when a point of the mean spectrum moves by its deviation.
    influence = np.abs(coefficients(calibration)[0][: len(axis)]) * x.std(0)
    for part in data.training.layout.slices:
        top.plot(axis[part], shown[:, part].T, color=BLUE, linewidth=0.4, alpha=0.5)
        bottom.fill_between(axis[part], influence[part], color=BLUE, linewidth=0)
    top.plot(
        chosen, np.full(len(chosen), 0.03), "|", color=ORANGE, transform=top.get_xaxis_transform()
    )
    top.set_ylabel(data.spectral.y_unit.capitalize() or "Signal")
    label = {
        "nm": "Wavelength (nm)",
        "cm-1": "Wavenumber (cm⁻¹)",
        "Raman cm-1": "Raman shift (cm⁻¹)",
        "": "Spectral axis",
    }
    bottom.set(xlabel=label[data.spectral.axis_unit], ylabel="Influence", yticks=[], ylim=0)
    return figure


def cars_trace(selection: Selection) -> Figure:
    figure, panels = _panels(2, 3)
    runs = np.arange(len(selection.errors)) + 1
    for axes, values in zip(panels, (selection.counts, selection.errors), strict=True):
        axes.plot(runs, values, color=BLUE)
        axes.axvline(float(runs[selection.errors.argmin()]), color=ORANGE)
    panels[0].set(xlabel="Sampling run", ylabel="Wavelengths kept")
    panels[1].set(xlabel="Sampling run", ylabel="RMSECV")
    return figure


def distances(calibration: Calibration) -> Figure:
    figure, [axes] = _panels(1, 4)
    t2, q = calibration.distances.T.clip(1e-3)
    axes.loglog(t2, q, ".", color=BLUE)
    least = calibration.distances.min(0).clip(1e-3, 0.2) / 2
    for limit, colour, label in ((1, ORANGE, "warning"), (REJECT, RED, "no value")):
        axes.plot([least[0], limit, limit], [limit, limit, least[1]], color=colour, label=label)
    for scale in (axes.xaxis, axes.yaxis):
        scale.set_major_formatter("{x:g}")
        scale.set_minor_formatter(NullFormatter())
    axes.set(xlabel="T² over its warning limit", ylabel="Q over its warning limit")
    axes.legend(loc="best")
    return figure


def coverage(calibration: Calibration, data: Dataset) -> Figure:
    figure, [axes] = _panels(1, 3.4)
    order = np.argsort(data.training.y, kind="stable")
    errors = (calibration.held_out - data.training.y)[order]
    half, inside = calibration.half_widths[order], calibration.covered[order]
    ranks = np.arange(len(order)) + 1
    axes.fill_between(ranks, -half, half, step="mid", color=GREY, alpha=0.4, linewidth=0)
    axes.plot(ranks[inside], errors[inside], ".", color=BLUE)
    axes.plot(ranks[~inside], errors[~inside], "x", color=RED)
    reach = 1.1 * max(np.abs(errors).max(), 2 * np.median(half))  # a warning's band is far wider
    axes.set_ylim(-reach, reach)
    axes.set(xlabel=f"Samples, by rising {data.output.name}", ylabel="Predicted minus lab")
    return figure


def _panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure((9, height))
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    figure.subplots_adjust(0.1, 0.55 / height, 0.98, 1 - 0.35 / height, wspace=0.28)
    return figure, panels


def _quantity(data: Dataset) -> str:
    return data.output.name + (f" ({data.output.unit})" if data.output.unit else "")
