import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent


def run(program, *args, code=0, **options):
    result = subprocess.run(
        [BIN / program, *map(str, args)], capture_output=True, text=True, **options
    )
    assert result.returncode == code, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def fermwatch(*args, **options):
    return run("fermwatch", *args, **options)


def train(*args, **options):
    return run("fermwatch-train", *args, **options)
