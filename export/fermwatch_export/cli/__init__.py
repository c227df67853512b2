"""The `fermwatch-train` command."""

from fermwatch.cli.dispatch import Commands, dispatch

COMMANDS: Commands = {
    "Spectra": {
        "spectra": "spectra",
        "compare": "compare",
        "validate": "validate",
        "transfer": "transfer",
    },
    "Tables": {
        "fis": "fis",
        "rules": "rules",
        "ann": "ann",
        "inactivation": "inactivation",
        "optimise": "optimise",
    },
}


def main() -> None:
    dispatch("fermwatch-train", "Train Fermwatch's models.", __name__, COMMANDS)
