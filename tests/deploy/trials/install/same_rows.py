"""Fails unless each row of an earlier CSV export is in a later one, exactly as often.

Numbers are compared to six digits, since a converted history keeps seven of a prediction.
"""

import csv
import math
import sys
from pathlib import Path


def same_cell(before, after):
    try:
        return math.isclose(float(before), float(after), rel_tol=1e-6)
    except ValueError:
        return before == after


def count(row, rows):
    return sum(all(same_cell(row[column], other[column]) for column in row) for other in rows)


def main(*paths):
    before, after = (list(csv.DictReader(Path(path).read_text().splitlines())) for path in paths)
    assert before, f"{paths[0]} is empty"
    for row in before:
        assert count(row, after) == count(row, before), f"{count(row, after)} times now: {row}"
    print(f"{Path(paths[0]).stem}: all {len(before)} rows are kept")


if __name__ == "__main__":
    main(*sys.argv[1:])
