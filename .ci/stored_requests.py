"""Prints every stored case as lines for `meshplan batch`, in each profile."""

import json
import math
import re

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


if __name__ == "__main__":
    print(*requests(), sep="\n")
