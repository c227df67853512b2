"""Plots for reports."""

import io
import warnings
from base64 import b64encode
from html import escape

from matplotlib import rcParams
from matplotlib.figure import Figure

from fermwatch.report.page import Html, tag

rcParams["text.parse_math"] = False  # labels hold users' text, where a $ is a $


def embed(figure: Figure, caption: str) -> Html:
    png = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(png, format="png", dpi=110)
    source = f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"
    image = Html(f'<img alt="{escape(caption)}" src="{source}">')
    return tag("figure", image, tag("figcaption", caption))
