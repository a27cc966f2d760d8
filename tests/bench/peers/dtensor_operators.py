"""DTensor's sharding propagation, run alone on a fake process group."""

import torch
from harness import seconds
from peers import dtensor
from torch.distributed.tensor import DTensor, Partial, _redistribute
from torch.distributed.tensor._dtensor_spec import DTensorSpec
from torch.distributed.tensor._op_schema import OpSchema
from torch.distributed.tensor.debug import _clear_sharding_prop_cache
from torch.utils._python_dispatch import TorchDispatchMode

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
            return seconds(run, before=forget), sum(map(dtensor.moved_elements, specs, needed))
        return None

    return dtensor.for_each(calls, measure)


class GatheredBytes(TorchDispatchMode):
    total = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if DTensor in types:
            return NotImplemented  # come back with the operators on its tiles
        result = func(*args, **kwargs or {})
        if "all_gather" in func.name():
            self.total += result.nbytes - args[0].nbytes
        return result


def argmax_bytes(calls):
    """Its argmax bypasses propagation and gathers by itself, so this runs it."""

    def measure(call, spec, _):
        tensor = torch.distributed.tensor.zeros(
            call.shape, device_mesh=spec.mesh, placements=spec.placements
        )
        with GatheredBytes() as gathered:
            tensor.argmax(call.dim)
        return gathered.total

    return dtensor.for_each(calls, measure)
