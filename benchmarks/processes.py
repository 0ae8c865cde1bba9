"""The other processes of a benchmark: a timed command, the server, and RecBole."""

import json
import re
import subprocess
import sys
import tempfile
from contextlib import contextmanager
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


@contextmanager
def serving(run, env=None):
    """Yields the host and port of a running `mgmi serve`, and its process id."""
    command = [MGMI, "serve", run, "--port=0"]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(command, stdout=log, stderr=subprocess.PIPE, text=True, env=env) as server,
    ):
        try:
            said = (re.search(r"http://(\S+)", line) for line in server.stderr)
            yield next(filter(None, said))[1], server.pid
        finally:
            server.terminate()


def recbole(python, data, *options):
    """What recbole_side.py measures, with the Python of RecBole's environment."""
    command = [python, Path(__file__).with_name("recbole_side.py"), data, *options]
    return json.loads(subprocess.check_output(list(map(str, command))))
