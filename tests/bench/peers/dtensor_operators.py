"""DTensor's sharding propagation, run alone on a fake process group."""

import math

import torch
from harness import seconds
from peers import dtensor
from torch.distributed.tensor import DTensor, Partial, _redistribute
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.distributed.tensor._op_schema import OpSchema
from torch.distributed.tensor.debug import _clear_sharding_prop_cache

aten = torch.ops.aten
OPERATORS = {
    "view": aten.view.default,
    "transpose": aten.transpose.int,
    "sum": aten.sum.dim_IntList,
    "split": aten.split.Tensor,
    "mm": aten.mm.default,
}
MOVING_VIEW = aten.reshape.default  # where its view refuses, this one moves data


def with_pending(plain, call):
    placements = [
        Partial() if axis in call.pending else placement
        for axis, placement in zip(call.sizes, plain.placements, strict=True)
    ]
    return DTensorSpec(plain.mesh, tuple(placements), plain.tensor_meta, plain.shard_order)


def moved_elements(source, target):
    """Counting a real all-to-all and reduce-scatter, and a ring all-reduce."""
    tile, moved = math.prod(source.shape) / source.num_shards, 0
    for step in _redistribute._gen_transform_infos_non_cached(source, target, None):
        size = source.mesh.size(step.mesh_dim)
        before, after = step.src_dst_placements
        cut_before, cut_after = (not (p.is_replicate() or p.is_partial()) for p in (before, after))
        if before.is_partial():
            moved += tile * (size - 1) / size * (1 if cut_after else 2)
        elif cut_before:
            moved += tile * (size - 1) / (size if cut_after else 1)
        tile *= size ** (cut_before - cut_after)
    return moved


def propagate(calls):
    """For each call, the seconds with no cache and the elements moved; None where it refuses."""
    propagator = DTensor._op_dispatcher.sharding_propagator

    def forget():
        _clear_sharding_prop_cache()
        _redistribute.clear_redistribute_planner_cache()

    def measure(call, first, second):
        specs = [with_pending(first, call), *[second] * (call.op == "mm")]
        for op in [OPERATORS[call.op], *[MOVING_VIEW] * (call.op == "view")]:
            schema = OpSchema(op, (*specs, *call.arguments().values()), {})

            def run(schema=schema):
                return propagator.propagate_op_sharding_non_cached(schema)

            try:
                answer = run()
            except (RuntimeError, NotImplementedError):
                continue
            needed = answer.redistribute_schema.args_spec if answer.needs_redistribute else specs
            return seconds(run, before=forget), sum(map(moved_elements, specs, needed))
        return None

    return dtensor.for_each(calls, measure)
