"""`fermwatch-train rules`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from fermwatch_device.errors import InputError
from fermwatch_export.cli import tables
from fermwatch_export.cli.shared import blaming


def rules(
    model: tables.ModelFile,
    output: Annotated[
        Path, Option("-o", "--output", help="The table to write, or with --edited the new model.")
    ],
    edited: Annotated[Path | None, Option(help="A rule table to put in the model.")] = None,
) -> None:
    """Export a fuzzy model's rule table, or build a model from an edited one."""
    from fermwatch.models.runner import load_model
    from fermwatch_device.files import read_table
    from fermwatch_export.export import check_destination
    from fermwatch_export.fis.editing import edit, stored_in
    from fermwatch_export.fis.rules import write_rules

    loaded = load_model(model)
    if edited:
        from fermwatch_export.fis.report import sections

        check_destination(output, Path(model), edited)
        with blaming(Path(model)):
            system, trained = edit(loaded, read_table(edited))
        tables.save_with_report(
            trained, lambda new: sections(system, trained.experiment, new), output
        )
        return
    if output.exists():
        raise InputError("it exists, and may hold edits or data: choose another name", output)
    with blaming(Path(model)):
        write_rules(stored_in(loaded).system, loaded.scalar_inputs, loaded.card.outputs[0], output)
    print(f"Wrote {output}. Edit its numbers, then run this again with --edited {output}")
