"""What the names in a training table stand for: quantities, units and batches."""

import re
from collections.abc import Sequence

from fermwatch_device.errors import InputError
from fermwatch_device.files import Table, quantity_name
from fermwatch_device.units import QUANTITY


def name_columns(table: Table, columns: Sequence[str], renames: list[str]) -> list[tuple[str, str]]:
    """A (quantity, unit) for each column: from its header, or from `COL=quantity[:unit]`."""
    found = [table.find(column) or column for column in columns]
    names = {column: (quantity_name(column), table.unit(column)) for column in found}
    for rename in renames:
        given, _, meaning = rename.rpartition("=")
        quantity, has_unit, unit = (part.strip() for part in meaning.partition(":"))
        place = f"--as {rename}"
        if not given:
            raise InputError("write it as COL=quantity or COL=quantity:unit", place=place)
        if (column := table.find(given.strip())) not in names:
            raise InputError(f"the model uses only {', '.join(found)}", place=place)
        if not re.fullmatch(QUANTITY, quantity):
            raise InputError("a quantity's name is a-z, then a-z, 0-9 and _", place=place)
        names[column] = (quantity, unit if has_unit else names[column][1])
    taken: dict[str, str] = {}
    for column, (quantity, _) in names.items():
        if not re.fullmatch(QUANTITY, quantity):
            raise InputError(f"column {column!r} gives no quantity's name: name it with --as")
        if (other := taken.setdefault(quantity, column)) != column:
            raise InputError(f"{other!r} and {column!r} would both be {quantity}: use --as")
    return [names[column] for column in found]


def one_spelling(batches: Sequence[str]) -> list[str]:
    """Were `B 1` and `b1` two batches, one batch would lie on both sides of the validation."""
    first: dict[str, str] = {}
    return [first.setdefault("".join(name.casefold().split()), name) for name in batches]
