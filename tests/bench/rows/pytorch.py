"""The Python package beside DTensor: looking plans up, and running them on 8 gloo processes."""

import dataclasses
import json
import math
import timeit
from statistics import geometric_mean

import cases
import meshplan
from harness import Row, benchmark, seconds, times_better
from meshplan import Layout, Mesh
from peers import dtensor, dtensor_gloo
from support.programs import CASES
from support.world import World
from torch.distributed.tensor import _redistribute
from torch.distributed.tensor._dtensor_spec import DTensorSpec

MESHES_OF_8 = ["dp=2,tp=4", "dp=4,tp=2", "dp=2,cp=2,tp=2"]


def layouts(case):
    request, mesh = case.request(), Mesh(case.mesh)
    return Layout(mesh, request["from"]), Layout(mesh, request["to"])


@benchmark
def look_up(bench):
    drawn = cases.draw(bench.random(), cases.SMALL_MESHES, bench.size(30, 200))

    def each(call):
        call()
        return min(timeit.repeat(call, number=200, repeat=3)) / 200

    def theirs(_, source, target):
        # Like each call of redistribute, it meets a target spec that is equal but not the same.
        _redistribute._gen_transform_infos(source, target, None)
        fields = target.mesh, target.placements, target.tensor_meta, target.shard_order
        fresh = iter([DTensorSpec(*fields) for _ in range(601)])
        return each(lambda: _redistribute._gen_transform_infos(source, next(fresh), None))

    def ours(case):
        (src, dst), shape, rank = layouts(case), case.shape, case.rank

        def ask():
            return meshplan.plan(src, dst, shape, rank=rank)

        return seconds(ask, 5, before=lambda: meshplan.connect(mode="in_process")), each(ask)

    first, repeated = zip(*map(ours, drawn), strict=True)
    peer = dtensor.for_each(drawn, theirs)
    yield Row("Python plan, repeated", "s", repeated, peer, "DTensor", times_better(5))
    yield Row("Python plan, uncached", "s", first, dtensor.uncached_seconds(drawn, None), "DTensor")


def shrunk(case, elements):
    """Halves the longest extent that both layouts leave room to, until the tensor fits."""
    least = [
        math.lcm(*map(case.shards, ends)) for ends in zip(case.source, case.target, strict=True)
    ]
    shape = list(case.shape)
    while math.prod(shape) > elements:
        dim = max(range(len(shape)), key=lambda d: shape[d] // least[d])
        shape[dim] = max(1, shape[dim] // least[dim] // 2) * least[dim]
    return dataclasses.replace(case, shape=tuple(shape))


def llm_cases():
    """Each on 8 ranks, with its own axes."""
    for line in (CASES / "llm.jsonl").read_text().splitlines():
        given = json.loads(line)
        mesh = Mesh(given["mesh"])
        sizes = {1: [8], 2: [2, 4], 3: [2, 2, 2]}[len(mesh.axes)]
        src, dst = Layout(mesh, given["from"]), Layout(mesh, given["to"])
        small = str(Mesh(dict(zip(mesh.axes, sizes, strict=True))))
        yield cases.Case(small, tuple(given["shape"]), src.dims, dst.dims, 0, tuple(src.pending))


def rows_for(name, drawn, world, bench, goal=None):
    drawn = [shrunk(case, bench.size(1 << 20, 1 << 22)) for case in drawn]
    measured = [world.run(dtensor_gloo.measure, case, 3) for case in drawn]
    times, memory = zip(*map(dtensor_gloo.summary, measured), strict=True)

    def row(title, unit, figures, ours, peer, goal=None):
        ratios = [each[peer] / each[ours] for each in figures]
        note = f"least gain {min(ratios):.2f}×: {drawn[ratios.index(min(ratios))]}"
        columns = ([each[who] for each in figures] for who in (ours, peer))
        return Row(
            f"redistribute {name}, {title}", unit, *columns, peer, goal, geometric_mean, note
        )

    yield row("time", "s", times, "ours", "DTensor", goal)
    yield row("time, peer given all-to-all", "s", times, "ours", "DTensor with all-to-all")
    yield row(
        "time, both on collectives", "s", times, "ours on collectives", "DTensor with all-to-all"
    )
    yield row("added memory", "B", memory, "ours", "DTensor")


@benchmark
def redistribute(bench):
    with World(8) as world:
        sample = cases.draw(bench.random(), MESHES_OF_8, bench.size(12, 36))
        yield from rows_for("random", sample, world, bench, times_better(2))
        yield from rows_for("LLM", list(llm_cases())[:: bench.size(3, 1)], world, bench)
