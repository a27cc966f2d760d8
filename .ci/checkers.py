"""Runs the independent checkers in the given directory, in process and through both doors.

Replaying plans takes minutes, so it is done once: the command that the checkers call is
.ci/same_answers.py, which asks all three ways and insists on the same bytes.
"""

import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support import programs
from support.daemon import Daemon

LINES = [  # the slowest first
    "check_plans.py --steps collective --over-floor 1.25 cases/large.jsonl",
    "check_transfers.py",
    "check_plans.py cases/{even,llm,partial,uneven,hard}.jsonl",
    "check_plans.py --steps collective --over-floor 1.15 cases/{even,llm,partial}.jsonl",
    "check_plans.py --steps classic cases/{even,llm,partial,uneven,hard}.jsonl",
    "check_plans.py cases/meshes_and_blocks.jsonl",
    "check_operators.py cases/operators*.jsonl",
]


def check(line):
    meshplan = shlex.quote(programs.find("meshplan"))
    # A daemon for each door, so that neither is served from what the other left in the cache.
    with Daemon() as local, Daemon(grpc=True) as remote:
        ways = [meshplan] + [
            f"{meshplan} --server {s}" for s in (local.server, f"grpc://{remote.grpc}")
        ]
        command = [
            sys.executable,
            str(Path(__file__).with_name("same_answers.py").resolve()),
            *ways,
            "--",
        ]
        done = subprocess.run(
            ["bash", "-c", f'"$0" -B oracle/{line}', sys.executable],
            cwd=sys.argv[1],
            env=os.environ | {"MESHPLAN": shlex.join(command)},
            capture_output=True,
            text=True,
        )
    print(f"{line}\n{done.stdout}{done.stderr}", end="", flush=True)
    return done.returncode == 0


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sys.exit(list(pool.map(check, LINES)).count(False))
