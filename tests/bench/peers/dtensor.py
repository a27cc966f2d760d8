"""DTensor's redistribution planners, run alone on a fake process group."""

import contextlib
import itertools
import math
import signal
import time

import torch
import torch.distributed as dist
from harness import seconds
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, _redistribute
from torch.distributed.tensor._dtensor_spec import DTensorSpec, ShardOrderEntry, TensorMeta
from torch.testing._internal.distributed.fake_pg import FakeStore

LONGEST_SEARCH_S = 0.15


def spec(mesh, case, layout):
    axes = list(case.sizes)
    placements, order = [Replicate()] * len(axes), []
    for dim, names in enumerate(layout):
        for name in names:
            placements[axes.index(name)] = Shard(dim)
        if names:
            order.append(ShardOrderEntry(dim, tuple(map(axes.index, names))))
    tensor = torch.empty(case.shape, device="meta")
    meta = TensorMeta(tensor.shape, tensor.stride(), tensor.dtype)
    return DTensorSpec(mesh, tuple(placements), meta, tuple(order))


def for_each(cases, measure):
    """`measure(case, source spec, target spec)` for each case, one process group for each mesh."""
    results = {}
    for _, alike in itertools.groupby(sorted(cases, key=lambda c: c.mesh), lambda c: c.mesh):
        alike = list(alike)
        first = alike[0]
        dist.init_process_group("fake", store=FakeStore(), rank=0, world_size=first.rank_count)
        mesh = init_device_mesh("cpu", tuple(first.sizes.values()))
        for case in alike:
            results[case] = measure(
                case, *(spec(mesh, case, end) for end in (case.source, case.target))
            )
        dist.destroy_process_group()
    return [results[case] for case in cases]


@contextlib.contextmanager
def stopped_after(limit_seconds):
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = time.monotonic()
    try:
        signal.setitimer(signal.ITIMER_REAL, limit_seconds)
        yield
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        if time.monotonic() - start < limit_seconds:
            raise


def uncached_seconds(cases, search):
    """From specs that are already built. Short plans are timed again, to warm the interpreter.

    A long search is cut off, which can only flatter DTensor, and leaves a median below it as it is.
    """

    def measure(_, source, target):
        def plan():
            _redistribute._gen_transform_infos_non_cached(source, target, search)

        def bounded_plan():
            with stopped_after(LONGEST_SEARCH_S):
                plan()

        forget = _redistribute.clear_redistribute_planner_cache
        first = seconds(bounded_plan, before=forget)
        return seconds(plan, 5, before=forget) if first < 2e-3 else first

    return for_each(cases, measure)


def moved_elements(source, target, search=None):
    """Counting a real all-to-all and reduce-scatter, which gloo lacks, and a ring all-reduce."""
    tile, moved = math.prod(source.shape) / source.num_shards, 0
    for step in _redistribute._gen_transform_infos_non_cached(source, target, search):
        size = source.mesh.size(step.mesh_dim)
        before, after = step.src_dst_placements
        cut_before, cut_after = (not (p.is_replicate() or p.is_partial()) for p in (before, after))
        if before.is_partial():
            moved += tile * (size - 1) / size * (1 if cut_after else 2)
        elif cut_before:
            moved += tile * (size - 1) / (size if cut_after else 1)
        tile *= size ** (cut_before - cut_after)
    return moved


def traffic(cases, search):
    return for_each(cases, lambda _, source, target: moved_elements(source, target, search))
