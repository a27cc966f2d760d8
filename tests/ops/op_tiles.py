"""Meshes, layouts and tiles for the operator tests, and the way to ask about them."""

import dataclasses
import functools
import itertools
import json
import math
import os
import re
import subprocess

from support import programs

SEED = int(os.environ.get("MESHPLAN_TEST_SEED", "1"))
SOAK = int(os.environ.get("MESHPLAN_TEST_SOAK", "1"))  # times as many random cases


def run_meshplan(*words, stdin=""):
    command = [programs.find("meshplan"), *words]
    done = subprocess.run(command, input=stdin, text=True, capture_output=True)
    assert done.returncode in (0, 1), done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def ask(requests, *options):
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    answers = run_meshplan(*options, "batch", stdin=lines)
    assert len(answers) == len(requests)
    return answers


def code_of(answer):
    return answer.get("error", {}).get("code")


@functools.cache
def operator_table():
    return run_meshplan("ops", "--json")


class Mesh:
    def __init__(self, text):
        self.text = text
        self.sizes = {name: int(size) for name, size in re.findall(r"(\w+)=(\d+)", text)}
        places = itertools.product(*map(range, self.sizes.values()))
        self.points = [dict(zip(self.sizes, place, strict=True)) for place in places]

    def __repr__(self):
        return self.text

    def parts(self, cut):
        return cut if isinstance(cut, int) else self.sizes[cut]

    def divides(self, cuts, extent):
        return extent % math.prod(map(self.parts, cuts)) == 0

    def indices(self, cuts, extent, point):
        """Those of one dimension that the rank at `point` holds."""
        pieces = [range(extent)]
        for cut in cuts:
            parts = self.parts(cut)
            kept = range(parts) if isinstance(cut, int) else [point[cut]]
            steps = [(piece, math.ceil(len(piece) / parts)) for piece in pieces]
            pieces = [piece[i * step : (i + 1) * step] for piece, step in steps for i in kept]
        return [index for piece in pieces for index in piece]


@dataclasses.dataclass(frozen=True)
class Layout:
    dims: tuple  # for each, its axes' names and its counts of blocks
    pending: tuple = ()  # (axis, kind)

    @staticmethod
    def parse(text):
        dims, _, pending = text.partition(";")
        entries = [re.findall(r"\w+", entry) for entry in re.findall(r"\(.*?\)|\w+", dims)]
        return Layout(
            tuple(tuple(int(c) if c.isdigit() else c for c in e if c != "None") for e in entries),
            tuple(re.findall(r"(\w+):(\w+)", pending)),
        )

    def __str__(self):
        dims = ",".join(f"({','.join(map(str, cuts))})" if cuts else "None" for cuts in self.dims)
        pending = ",".join(f"{axis}:{kind}" for axis, kind in self.pending)
        return f"{dims};{pending}" if pending else dims

    def blocked(self):
        return any(isinstance(cut, int) for cuts in self.dims for cut in cuts)

    def tile(self, mesh, shape, point):
        return [mesh.indices(c, n, point) for c, n in zip(self.dims, shape, strict=True)]


def every_layout(mesh, shape, blocks=False):
    """With nothing pending. With `blocks`, any count up to the extent may precede each axis."""
    layouts = [((),) * len(shape)]
    for axis in mesh.sizes:
        for dims in list(layouts):
            for dim, cuts in enumerate(dims):
                counts = range(2, shape[dim] + 1) if blocks else ()
                starts = [0, *(i + 1 for i, cut in enumerate(cuts) if isinstance(cut, str))]
                for at, added in itertools.product(starts, [(axis,), *((n, axis) for n in counts)]):
                    layouts.append((*dims[:dim], cuts[:at] + added + cuts[at:], *dims[dim + 1 :]))
    return [Layout(dims) for dims in layouts]


def request(op, mesh, inputs, args=None, **more):
    """`inputs` are pairs of a shape and a layout."""
    operands = [{"shape": list(shape), "layout": str(layout)} for shape, layout in inputs]
    return {"op": op, "mesh": str(mesh), "inputs": operands, "args": args or {}, **more}


def call(op, *inputs, mesh="a=2,b=2", args=None, **more):
    """An input is "SHAPE LAYOUT", as in "4x8 a,None"; with no layout it is whole."""
    operands = []
    for text in inputs:
        extents, _, layout = text.partition(" ")
        shape = [int(extent) for extent in extents.split("x") if extent]
        operands.append((shape, layout or ",".join(["None"] * len(shape))))
    return request(op, mesh, operands, args, **more)


def with_args(op, *inputs, **args):
    return call(op, *inputs, args=args)


def reachable(mesh, shape, given):
    """Every plain layout, with each choice of the reductions to keep."""
    for layout in every_layout(mesh, shape):
        free = [p for p in given.pending if not any(p[0] in cuts for cuts in layout.dims)]
        for count in range(len(free) + 1):
            yield from (Layout(layout.dims, kept) for kept in itertools.combinations(free, count))


def move(mesh, shape, source, target, steps="any"):
    return {
        "mesh": str(mesh),
        "shape": shape,
        "from": str(source),
        "to": str(target),
        "steps": steps,
    }


def traffic_of(moves):
    return [4 * answer["cost"]["traffic"] for answer in ask([m | {"rank": 0} for m in moves])]
