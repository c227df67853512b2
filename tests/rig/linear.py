"""A spectral model whose every result follows from arithmetic, and files to feed it."""

import struct

import numpy as np

from fermwatch.models.card import Card, Check, Output, Spectral
from fermwatch_export.export import export
from fermwatch_export.graph import Graph

NM = np.linspace(1600, 1690, 31)


def band(nm, height=1.0):
    return height * (0.2 + 0.5 * np.exp(-(((np.asarray(nm) - 1640) / 25) ** 2)))


def band_model(path, axis_unit="nm", y_unit="absorbance"):
    """Gives the `height` of `band`, ±0.1, and rejects a spectrum of any other shape."""
    shape = band(NM)
    weights = (shape / (shape @ shape))[:, None]
    graph = Graph(len(NM))
    height = graph.x @ weights
    rest = graph.x - height @ shape[None]
    y = (height + np.array([0, -0.1, 0.1])).op("Concat", (rest * rest).sum(), axis=1)
    card = Card(
        family="spectra",
        method="pls",
        data="measured",
        data_hash="0" * 64,
        inputs=(Spectral(tuple(NM.tolist()), axis_unit, y_unit),),
        outputs=(Output("height", "", {"rmse": 0.05}),),
        checks=(Check("q", 1e-3, "Somewhat odd", 1e-2, "Very odd"),),
    )
    return export(graph.finish(y), card, shape[None], np.array([[1, 0.9, 1.1, 0]]), path)


def two_columns(x, y, header=""):
    return header + "".join(f"{a:.6f},{b:.8f}\n" for a, b in zip(x, y, strict=True))


def spa(values, declared, first=1690.0, last=1600.0, y_code=17):
    """An OMNIC file in nm. Code 17 is absorbance, 15 a single beam."""
    directory = struct.pack("<BxII6x", 2, 352, 256) + struct.pack(
        "<BxII6x", 3, 608, 4 * len(values)
    )
    head = b"Spectral Data File\r\n".ljust(294, b"\0") + struct.pack("<HI4x", 2, 0) + directory
    header = struct.pack("<4xIB3xB3xff", declared, 3, y_code, first, last).ljust(256, b"\0")
    return head.ljust(352, b"\0") + header + np.array(values, "<f4").tobytes()
