"""Runs the independent checkers in the given directory, in process and through both doors."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from support import programs
from support.daemon import Daemon

LINES = [
    "check_transfers.py",
    "check_plans.py cases/{even,llm,partial,uneven,hard}.jsonl",
    "check_plans.py --steps collective --over-floor 1.15 cases/{even,llm,partial}.jsonl",
    "check_plans.py --steps collective --over-floor 1.25 cases/large.jsonl",
    "check_plans.py --steps classic cases/{even,llm,partial,uneven,hard}.jsonl",
    "check_plans.py cases/meshes_and_blocks.jsonl",
    "check_operators.py cases/operators*.jsonl",
]


def check(line, server):
    command = programs.find("meshplan") + (f" --server {server}" if server else "")
    done = subprocess.run(
        ["bash", "-c", f'"$0" -B oracle/{line}', sys.executable],
        cwd=sys.argv[1],
        env=os.environ | {"MESHPLAN": command},
        capture_output=True,
        text=True,
    )
    print(f"{line} ({server or 'in process'})\n{done.stdout}{done.stderr}", end="", flush=True)
    return done.returncode == 0


def main():
    # A daemon for each door, so that neither is served from what the other left in the cache.
    with Daemon() as local, Daemon(grpc=True) as remote, ThreadPoolExecutor(os.cpu_count()) as pool:
        servers = [None, local.server, f"grpc://{remote.grpc}"]
        checks = [pool.submit(check, line, server) for line in LINES for server in servers]
        return sum(not check.result() for check in checks)


if __name__ == "__main__":
    sys.exit(main())
