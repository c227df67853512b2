"""Rebuilds the models that ship in the package: `python -m fermwatch_export.shipped [NAME...]`."""

import sys
from pathlib import Path

from fermwatch.demo.site import MODELS
from fermwatch.demo.table import grab_samples
from fermwatch.models.runner import BUILTIN
from fermwatch_device.emulators.broth import ANTARIS
from fermwatch_export.ann import storage
from fermwatch_export.fis import beta_glucosidase
from fermwatch_export.spectra.estimator import Calibrator


def build_od(path: Path) -> None:
    """The demo's model of optical density, from simulated spectra."""
    batches, od, spectra = grab_samples()
    Calibrator("gmr").fit(spectra, od, batches).save(
        path, ANTARIS.points, "od600", axis_unit=ANTARIS.unit, y_unit="absorbance", simulated=True
    )


SHIPPED = {
    BUILTIN / "beta-glucosidase.onnx": beta_glucosidase.build,
    MODELS / "od.onnx": build_od,
    MODELS / "storage.onnx": storage.build,
}


def main(names: list[str]) -> None:
    known = {path.stem: path for path in SHIPPED}
    if unknown := set(names) - known.keys():
        sys.exit(f"No shipped model is called {min(unknown)}. Known: {', '.join(known)}")
    for name in names or known:
        SHIPPED[known[name]](known[name])
        print(f"Wrote {known[name]}")


if __name__ == "__main__":
    main(sys.argv[1:])
