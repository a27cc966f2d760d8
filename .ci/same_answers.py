"""Fails unless two builds of the command answer every stored case with the same bytes."""

import json
import math
import re
import subprocess
import sys

from support.programs import CASES

EXPECTATIONS = {"floor", "peers", "at_most", "outputs", "local_shape", "error"}
PLAN_VARIANTS = [
    {"steps": steps} | network
    for steps in ("any", "collective", "classic")
    for network in ({}, {"ranks_per_node": 4})
]
OPERATOR_VARIANTS = [{}, {"resolve": True}]


def requests():
    for path in sorted(CASES.glob("*.jsonl")):
        for case in map(json.loads, path.read_text().splitlines()):
            request = {name: value for name, value in case.items() if name not in EXPECTATIONS}
            request |= {"rank": 1} if path.stem == "large" else {}
            for variant in OPERATOR_VARIANTS if "op" in case else PLAN_VARIANTS:
                yield json.dumps(request | variant)
    yield from map(json.dumps, transfers())


def transfers():
    """The evenly divided cases of each mesh as one model, sent to other ranks."""
    models = {}
    for case in map(json.loads, (CASES / "even.jsonl").read_text().splitlines()):
        tensor = {name: case[name] for name in ("shape", "from", "to")}
        tensor |= {"name": case["id"], "mesh": "old", "to_mesh": "new"}
        models.setdefault(case["mesh"], []).append(tensor)
    for mesh, tensors in models.items():
        count = math.prod(map(int, re.findall(r"=(\d+)", mesh)))
        meshes = {"old": {"mesh": mesh}, "new": {"mesh": mesh, "ranks": [*range(4, count + 4)]}}
        yield {"ranks_per_node": 4, "meshes": meshes, "tensors": tensors, "rank": 5}


def main(first, second):
    lines = list(requests())
    answers = [
        subprocess.run([program, "batch"], input="\n".join(lines).encode(), stdout=subprocess.PIPE)
        for program in (first, second)
    ]
    for line, a, b in zip(lines, *(done.stdout.splitlines() for done in answers), strict=True):
        if a != b:
            return f"{line}\n{first}: {a}\n{second}: {b}"
    answered = answers[0].stdout.count(b'"fingerprint"')
    print(f"{len(lines)} answers are identical, {answered} of them plans")
    return None if answered > len(lines) / 2 else "too few requests were answered"


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
