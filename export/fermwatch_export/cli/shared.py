"""The options, and the ways of talking to the user, that all training commands share."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, TypeVar

from typer import Option

from fermwatch_device.errors import InputError

Step = TypeVar("Step")
Seed = Annotated[int, Option(min=0, help="The same input and seed give the same model.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Destination = Annotated[Path, Option("-o", "--output", help="The model file to write.")]
Renames = Annotated[
    list[str] | None, Option("--as", metavar="COL=QUANTITY[:UNIT]", help="Name a quantity.")
]
Simulated = Annotated[bool, Option("--simulated", help="Mark the data as simulated.")]


def tell(lines: Iterable[str]) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def progress(steps: Sequence[Step], label: str = "Fitting and validating") -> Iterable[Step]:
    if not sys.stderr.isatty():
        return steps
    from rich.console import Console
    from rich.progress import track

    return track(steps, label, console=Console(stderr=True), transient=True)


@contextmanager
def blaming(file: Path) -> Iterator[None]:
    """Names the file in errors from code that sees only its contents."""
    try:
        yield
    except InputError as error:
        raise InputError(error.cause, error.file or file, error.place) from None
