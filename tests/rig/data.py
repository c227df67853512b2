"""Other people's measurements, which are not ours to ship. docs/development.md lists them."""

import os
from pathlib import Path

FOLDER = Path(os.environ.get("FERMWATCH_DATA", Path(__file__).parents[3] / "shared" / "data"))
