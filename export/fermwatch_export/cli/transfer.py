"""`fermwatch-train transfer`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from fermwatch_export.cli.reading import FileOptions, samples_from, with_spectrum_options
from fermwatch_export.cli.shared import Destination, blaming, tell
from fermwatch_export.cli.spectra import ModelFile, load_spectral


@with_spectrum_options
def transfer(
    model: ModelFile,
    first: Annotated[Path, Argument(help="Samples as the model's instrument measured them.")],
    second: Annotated[Path, Argument(help="The same samples, by name, on the new instrument.")],
    output: Destination,
    *,
    options: FileOptions,
) -> None:
    """Move a spectral model to a second instrument, from samples measured on both."""
    import onnx

    from fermwatch.models.runner import model_path
    from fermwatch_export.export import check_destination
    from fermwatch_export.spectra import transfer as moving
    from fermwatch_export.spectra.pairs import pair

    loaded, path = load_spectral(model), model_path(model)
    check_destination(output, path, first, second)
    old, new, left_out = pair(loaded, samples_from(first, options), samples_from(second, options))
    tell(left_out)
    with blaming(second):
        source = onnx.load_model_from_string(path.read_bytes())
        moved = moving.transfer(loaded, source, old, new, output)
    print(moved.card.notes[-1], f"Wrote {output}", sep="\n")
