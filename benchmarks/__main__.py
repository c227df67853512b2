"""Runs the named benchmarks, or all that need nothing but the test environment."""

import subprocess
import sys

ALL = """
    inference tables predict node large_node training calibration drift growth filtering trust aom
    gravity inputs control logs records commands report dashboard drivers delivery migration soak
    writes
""".split()  # noqa: SIM905

for name in sys.argv[1:] or ALL:
    print(f"\n== {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
