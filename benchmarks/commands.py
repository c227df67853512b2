"""How long each `fermwatch` command takes to start: up to where it would begin its work."""

import sys

from benchmarks.timing import processes
from fermwatch.cli import COMMANDS

MISTYPED = "--no-such-option"  # refused once the command's module is imported


def main() -> None:
    verbs = {module: verb for group in COMMANDS.values() for verb, module in group.items()}
    commands = {"Python itself": [sys.executable, "-c", "pass"]}
    commands |= {flag: ["fermwatch", flag] for flag in ("--version", "--help")}
    commands |= {verb: ["sh", "-c", f"! fermwatch {verb} {MISTYPED}"] for verb in verbs.values()}
    for name, (seconds, megabytes) in zip(
        commands, processes(*commands.values(), rounds=3), strict=True
    ):
        print(f"{name:16} {seconds:5.2f} s {megabytes:4.0f} MB")


if __name__ == "__main__":
    main()
