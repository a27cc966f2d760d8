"""DTensor's redistribution planners, run alone on a fake process group."""

import itertools

import torch
import torch.distributed as dist
from harness import seconds
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, _redistribute
from torch.distributed.tensor._dtensor_spec import DTensorSpec, ShardOrderEntry, TensorMeta
from torch.testing._internal.distributed.fake_pg import FakeStore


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


def uncached_seconds(cases, search):
    """From specs that are already built. Short plans are timed again, to warm the interpreter."""

    def measure(_, source, target):
        def plan():
            _redistribute._gen_transform_infos_non_cached(source, target, search)

        forget = _redistribute.clear_redistribute_planner_cache
        first = seconds(plan, before=forget)
        return seconds(plan, 5, before=forget) if first < 2e-3 else first

    return for_each(cases, measure)


def traffic(cases, search):
    """Elements that its plans move, counting a real all-to-all, which it lacks on gloo."""

    def measure(case, source, target):
        tile, moved = case.tile_elements(case.source), 0
        for step in _redistribute._gen_transform_infos_non_cached(source, target, search):
            size = source.mesh.size(step.mesh_dim)
            before, after = step.src_dst_placements
            if before.is_replicate():
                tile /= size
            elif after.is_replicate():
                moved += tile * (size - 1)
                tile *= size
            else:
                moved += tile * (size - 1) / size
        return moved

    return for_each(cases, measure)
