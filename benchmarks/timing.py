"""Timing a whole process."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

MGMI = Path(sys.executable).with_name("mgmi")
# A child's peak memory starts at its parent's, so a small process goes between.
GO_BETWEEN = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def cost_of(*command: object) -> Cost:
    go_between = [sys.executable, "-S", "-c", GO_BETWEEN]
    seconds, kilobytes = subprocess.check_output([*go_between, *map(str, command)]).split()
    return Cost(float(seconds), int(kilobytes) * 1024)
