"""Redistributions, drawn at random or stored, as `meshplan batch` takes them."""

import dataclasses
import json
import math

import meshplan
import numpy as np
from support.programs import CASES

SMALL_MESHES = [
    "dp=2,tp=4",
    "dp=4,tp=4",
    "dp=4,tp=6",
    "dp=8,tp=8",
    "dp=2,cp=2,tp=2",
    "dp=3,cp=2,tp=4",
    "dp=4,cp=2,tp=4",
    "dp=2,cp=4,tp=8",
    "dp=2,ep=2,cp=2,tp=2",
    "dp=4,ep=2,cp=2,tp=4",
]
LARGE_MESHES = [
    "dp=64,tp=8",
    "dp=32,cp=4,tp=8",
    "dp=128,cp=16,tp=8",
    "dp=16,ep=8,cp=4,tp=8",
    "rep=4,dp=16,ep=8,cp=4,tp=8",
]
HUGE_MESHES = ["dp=1024,cp=16,tp=8", "rep=16,dp=32,ep=8,cp=4,tp=8"]  # 131,072 ranks
SCALES = {"8-64": SMALL_MESHES, "512-16,384": LARGE_MESHES}
PROFILES = ["any", "collective", "classic"]

Layout = tuple[tuple[str, ...], ...]  # for each dimension its axes, outermost first


def axis_sizes(mesh):
    return {name: int(size) for name, size in (axis.split("=") for axis in mesh.split(","))}


def rank_count(mesh):
    return math.prod(axis_sizes(mesh).values())


def layout_text(layout):
    return ",".join(f"({','.join(a)})" if len(a) > 1 else a[0] if a else "None" for a in layout)


@dataclasses.dataclass(frozen=True)
class Case:
    mesh: str
    shape: tuple[int, ...]
    source: Layout
    target: Layout
    rank: int  # who asks
    pending: tuple[str, ...] = ()  # axes over which the source is still to be summed

    @property
    def sizes(self):
        return axis_sizes(self.mesh)

    @property
    def rank_count(self):
        return rank_count(self.mesh)

    def request(self, **fields):
        sums = ";" + ",".join(f"{axis}:sum" for axis in self.pending) if self.pending else ""
        return {
            "mesh": self.mesh,
            "shape": self.shape,
            "from": layout_text(self.source) + sums,
            "to": layout_text(self.target),
            "rank": self.rank,
        } | fields

    def __str__(self):
        return "`{mesh} {shape} {from} -> {to}`".format_map(self.request())

    def shards(self, axes):
        return math.prod(self.sizes[axis] for axis in axes)

    def tile_elements(self, layout):
        return math.prod(self.shape) // math.prod(map(self.shards, layout))

    def floor(self):
        """The elements that the neediest rank lacks, for an even case with nothing pending."""
        sizes = self.sizes
        coordinates = dict(zip(sizes, np.indices(list(sizes.values())), strict=True))

        def span(extent, axes):
            start = 0
            for axis in axes:
                extent //= sizes[axis]
                start = start + coordinates[axis] * extent
            return start, start + extent

        held = 1
        for extent, source, target in zip(self.shape, self.source, self.target, strict=True):
            (a, b), (c, d) = span(extent, source), span(extent, target)
            held = held * np.maximum(0, np.minimum(b, d) - np.maximum(a, c))
        return self.tile_elements(self.target) - int(np.min(held))


def random_layout(rng, axes, ndim):
    """Each axis, in random order, cuts a random dimension or none."""
    places = {axis: rng.randrange(ndim + 1) for axis in rng.sample(list(axes), len(axes))}
    return tuple(tuple(a for a, place in places.items() if place == dim) for dim in range(ndim))


def random_case(rng, mesh, kind):
    sizes, ndim = axis_sizes(mesh), rng.choice([2, 2, 3, 3, 4])
    pending = tuple(rng.sample(list(sizes), rng.choice([1, 1, 2]))) if kind == "pending" else ()
    source = target = random_layout(rng, [axis for axis in sizes if axis not in pending], ndim)
    while target == source:
        target = random_layout(rng, sizes, ndim)

    shape = [
        math.lcm(*(math.prod(map(sizes.get, axes)) for axes in ends)) * rng.choice([1, 1, 3])
        for ends in zip(source, target, strict=True)
    ]
    while math.prod(shape) < 2**26:
        shape[rng.randrange(ndim)] *= 2
    if kind == "uneven":
        shape = [extent + rng.randint(1, 7) for extent in shape]
    rank = rng.randrange(rank_count(mesh))
    return Case(mesh, tuple(shape), source, target, rank, pending)


def draw(rng, meshes, count, kind="even"):
    """`kind` is "even", "uneven" or "pending"."""
    return [random_case(rng, meshes[i % len(meshes)], kind) for i in range(count)]


def stored(name):
    """The cases of tests/cases/NAME.jsonl, each asked by its last rank."""
    for given in map(json.loads, (CASES / f"{name}.jsonl").read_text().splitlines()):
        mesh = meshplan.Mesh(given["mesh"])
        source, target = (meshplan.Layout(mesh, given[end]) for end in ("from", "to"))
        ends = source.dims, target.dims
        yield Case(str(mesh), tuple(given["shape"]), *ends, mesh.ranks[-1], tuple(source.pending))
