"""Runs one command of a program, importing no other, and reports errors in one way."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from keyword import iskeyword
from typing import TYPE_CHECKING

from fermwatch import __version__
from fermwatch.startup import importing
from fermwatch_device.errors import InputError

if TYPE_CHECKING:
    import typer

Commands = Mapping[str, Mapping[str, str]]
"""For each heading of the help page, its verbs and the module with each verb's function."""

EXTRAS = {
    "formats": ("brukeropus", "python_calamine", "spcfile", "spectrochempy_omnic"),
    "dashboard": ("starlette", "uvicorn", "websockets"),
    "notify": ("apprise",),
    "plant": ("asyncua", "cryptography", "prometheus_client"),
    "train": ("matplotlib", "onnx", "scipy", "sklearn", "threadpoolctl"),
    "ann": ("torch",),
}


def dispatch(program: str, summary: str, package: str, commands: Commands) -> None:
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    with reporting_errors(program):
        if sys.argv[1:] == ["--version"]:  # it needs none of the commands
            print(__version__)
            return
        with importing():
            app = build(summary, package, commands)
        app(prog_name=program)


@contextmanager
def reporting_errors(program: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        _fail(program, str(error))
    except ModuleNotFoundError as error:
        missing = (error.name or "").partition(".")[0]
        extra = next((extra for extra, modules in EXTRAS.items() if missing in modules), None)
        if extra is None:
            raise
        _fail(program, f"this needs an extra. In the Fermwatch folder: pip install '.[{extra}]'")
    except OSError as error:
        _fail(program, f"{error.filename}: {error.strerror}" if error.filename else str(error))


def build(summary: str, package: str, commands: Commands) -> "typer.Typer":
    import typer

    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

    @app.callback(help=summary, invoke_without_command=True)
    def root(version: bool = typer.Option(False, "--version", help="Print the version.")) -> None:
        if version:
            print(__version__)
            raise typer.Exit

    verbs = [(verb, module, head) for head in commands for verb, module in commands[head].items()]
    asked_for = [entry for entry in verbs if [entry[0]] == sys.argv[1:2]]
    for verb, module, head in asked_for or verbs:  # the help page needs them all
        name = f"{verb}_" if iskeyword(verb) else verb.replace("-", "_")
        function = getattr(import_module(f"{package}.{module}"), name)
        # So that a value of -5 is not taken for an option. A mistyped option is still refused.
        signed = {"ignore_unknown_options": "value" in function.__annotations__}
        app.command(verb, rich_help_panel=head, context_settings=signed)(function)
    return app


def _fail(program: str, message: str) -> None:
    print(f"{program}: {message}", file=sys.stderr)
    sys.exit(2)
