"""The `fermwatch` command."""

import sys
from pathlib import Path

from fermwatch.cli.dispatch import Commands, dispatch, reporting_errors

COMMANDS: Commands = {
    "Run": {
        "demo": "demo",
        "run": "run",
        "safe": "safe",
        "dashboard": "dashboard",
        "notify": "notify",
        "gateway": "gateway",
        "bridge": "bridge",
    },
    "Commission": {
        "init": "init",
        "ports": "ports",
        "check": "check",
        "calibrate": "calibrate",
        "reference": "reference",
        "emulate": "emulate",
    },
    "Operate": {
        "status": "status",
        "ack": "alarms",
        "shelve": "alarms",
        "unshelve": "alarms",
        "service": "alarms",
        "start-batch": "batches",
        "end-batch": "batches",
        "mend-batch": "batches",
        "set-state": "batches",
        "note": "batches",
        "lab": "lab",
        "correct": "lab",
        "redose": "models",
        "set-point": "control",
        "mode": "control",
        "retire": "retire",
        "entries": "entries",
        "mend": "entries",
        "withdraw": "entries",
        "step": "profiles",
        "move": "yeast",
        "yeast": "yeast",
        "pitch-rate": "yeast",
    },
    "Models and records": {
        "predict": "predict",
        "inspect": "inspect",
        "repredict": "repredict",
        "promote": "models",
        "rollback": "models",
        "replay": "replay",
        "history": "history",
        "samples": "history",
        "report": "report",
        "import": "importing",
        "unimport": "importing",
        "backup": "backup",
        "restore": "backup",
    },
}


def main() -> None:
    match sys.argv[1:]:
        case ["run", config] if not config.startswith("-"):
            # As systemd starts it. The parser of options would hold 1.4 MB for the daemon's life.
            from fermwatch.daemon.main import serve

            with reporting_errors("fermwatch"):
                return serve(Path(config))
    return dispatch("fermwatch", "Monitor fermentations and stored yeast.", __name__, COMMANDS)
