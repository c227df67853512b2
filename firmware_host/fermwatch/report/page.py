"""The parts of a report. Plain strings are always escaped; only `Html` passes as markup."""

import re
from collections.abc import Iterable, Sequence
from html import escape

LONGEST_WORD = 30  # characters
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 60rem;
       margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dae1 }
aside { background: #eef2f6; border-left: 4px solid #44566c; padding: .2rem 1rem; margin: 1rem 0 }
figure { margin: 1rem 0 } figure > * { max-width: 100%; height: auto }
figure > svg { color: #1f4e79 }
figcaption { color: #55616f; font-size: .9rem }
section { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25rem 1.2rem .25rem 0; border-bottom: 1px solid #e3e7ec;
         vertical-align: top }
td { white-space: pre-wrap }
time { white-space: nowrap }
figure h3 { margin: 0 }
@page { size: A4; margin: 15mm }
@media print {
  body { font-size: 9.5pt; max-width: none; margin: 0; padding: 0 }
  h2 { margin-top: 1.4rem }
  h1, h2, h3, h2 + p { break-after: avoid }
  figure, aside, tr { break-inside: avoid }
  body > p:last-child { break-before: avoid }
  section { overflow: visible }
  th, td { padding-right: .7rem }
}
"""


class Html(str):
    __slots__ = ()


def tag(name: str, *children: object) -> Html:
    inner = "".join(c if isinstance(c, Html) else escape(_text(c)) for c in children)
    return Html(f"<{name}>{inner}</{name}>")


def table(header: Sequence[str], rows: Iterable[Iterable[object]]) -> Html:
    head = tag("tr", *(tag("th", name) for name in header))
    body = (tag("tr", *(tag("td", _breakable(cell)) for cell in row)) for row in rows)
    return tag("section", tag("table", tag("thead", head), *body))  # repeated on each printed page


def page(title: str, *parts: Html) -> str:
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"{tag('title', title)}<style>{STYLE}</style>{tag('body', tag('h1', title), *parts)}</html>"
    )


def _breakable(cell: object) -> object:
    """A very long word, such as an address, would push its table off the page."""
    if isinstance(cell, Html) or not isinstance(cell, str):
        return cell
    pieces = re.sub(rf"(\S{{{LONGEST_WORD}}})(?=\S)", "\\1\0", cell).split("\0")
    return Html("<wbr>".join(map(escape, pieces)))


def _text(value: object) -> str:
    return "" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
