"""A differentiable stand-in for DTensor.redistribute."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import (
    DTensorSpec,
    ShardOrder,
    ShardOrderEntry,
    TensorMeta,
)

from meshplan.torch import _settings
from meshplan.torch._conversion import stages
from meshplan.torch._job import current_job
from meshplan.torch._move import outside_graphs, settled
from meshplan.torch._pairwise import Run
from meshplan.torch._placements import Reading, Side, checked, groups_of, is_ambiguous, mesh_of
from meshplan.torch._team import Team


class _Target(NamedTuple):
    side: Side
    wire_dtype: torch.dtype
    dtype: torch.dtype
    # Only a gradient has this: how its tensor's placements turned out to be meant.
    meaning: Side | None = None


class _Prepared(NamedTuple):
    runs: list[Run]
    spec: DTensorSpec


def _team(source: Side, target: Side, device: torch.device) -> Team | None:
    job = current_job()
    ranks = {*mesh_of(source.device_mesh).ranks, *mesh_of(target.device_mesh).ranks}
    if job.rank not in ranks or device.type == "meta":
        return None
    return job.team(ranks, device, groups_of(source.device_mesh, target.device_mesh))


def _meaning(tensor: DTensor, target: Side) -> Side:
    """Where the tensor lies. If its placements have two readings, the local shapes tell which."""
    side, shape, local = Side.of(tensor), tuple(tensor.shape), tensor._local_tensor
    if side.shard_order is not None or not is_ambiguous(side, shape):
        return side
    team, rank = _team(side, target, local.device), current_job().rank
    reading = Reading(side, shape)
    leftovers = reading.leftovers(rank)
    layout, whole = (
        (leftovers[-1].cut, leftovers[-1].shape) if leftovers else (reading.layout({}), shape)
    )
    fits = rank not in reading.mesh or local.shape == layout.local_shape(whole, rank)
    return side if team is None or team.all(fits) else side.in_turn()


def _checked_order(side: Side) -> None:
    listed = sorted((axis, e.tensor_dim) for e in side.shard_order or () for axis in e.mesh_dims)
    sharded = [(axis, p.dim) for axis, p in enumerate(side.placements) if isinstance(p, Shard)]
    if listed != sharded:
        raise ValueError(
            f"shard_order: {side.shard_order} does not list each Shard of {side.placements} once"
        )


def _prepare(source: Side, target: _Target, meta: TensorMeta, device: torch.device) -> _Prepared:
    side, shape, strides = target.side, meta.shape, meta.stride
    team = _team(source, side, device)
    sharing: AbstractContextManager[None] = team.sharing_errors() if team else nullcontext()
    with sharing:
        side = side._replace(placements=checked(side.placements, side.device_mesh, len(shape)))
        if target.meaning is None and side.shard_order is not None:
            _checked_order(side)
        elif target.meaning is None and side != source and is_ambiguous(side, tuple(shape)):
            side = side.in_turn()
        runs = stages(source, target.meaning or side, shape, current_job().rank)
        if side[:2] != source[:2]:  # with its own placements, the tensor keeps its strides
            runs.append(torch.Tensor.contiguous)
            strides = torch.empty(shape, device="meta").stride()
        spec = DTensorSpec(
            side.device_mesh,
            side.placements,
            TensorMeta(shape, strides, target.dtype),
            side.shard_order,  # type: ignore[arg-type]
            use_strided_shard_as_shard_order=None if side.shard_order is None else False,
        )
    return _Prepared(runs, spec)


def _run(tensor: DTensor, source: Side, target: _Target) -> DTensor:
    given, meta = settled(tensor._local_tensor.detach()), tensor._spec.tensor_meta
    assert meta is not None
    key = (source, target, meta, given.device, _settings.current)
    runs, spec = current_job().prepared(key, lambda: _prepare(source, target, meta, given.device))
    local = given.to(target.wire_dtype)
    for run in runs:
        local = run(local)
    local = local.to(target.dtype)
    if local is given and target.meaning is not None:
        # Autograd adopts a new DTensor as a leaf's gradient and adds to it, unaware of any sharing.
        local = local.clone()
    return DTensor(local, spec, requires_grad=False)


def _for_gradient(side: Side, grad: DTensor) -> Side:
    """As in DTensor, a gradient that is complete along an axis is not made pending again."""
    arrives = grad.placements if grad.device_mesh == side.device_mesh else ()
    placements = tuple(
        Replicate() if p.is_partial() and arrives[axis : axis + 1] != (p,) else p
        for axis, p in enumerate(side.placements)
    )
    return side._replace(placements=placements)


class _Redistribute(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensor: DTensor, target: _Target, grad_dtype: torch.dtype) -> DTensor:
        source = _meaning(tensor, target.side)
        ctx.back = _Target(Side.of(tensor), grad_dtype, tensor.dtype, source)
        return _run(tensor, source, target)

    @staticmethod
    def backward(ctx: Any, grad: DTensor) -> tuple[DTensor, None, None]:
        side, wire_dtype, dtype, meaning = ctx.back
        back = _Target(_for_gradient(side, grad), wire_dtype, dtype, _for_gradient(meaning, grad))
        in_place = back.side == Side.of(grad) and side.shard_order is not None
        if in_place and wire_dtype == dtype == grad.dtype:
            return grad, None, None
        return _apply(grad, back, wire_dtype), None, None


def _apply(tensor: DTensor, target: _Target, grad_dtype: torch.dtype) -> DTensor:
    if not (tensor.requires_grad and torch.is_grad_enabled()):
        with torch.no_grad():
            return _run(tensor, _meaning(tensor, target.side), target)
    result: DTensor = _Redistribute.apply(tensor, target, grad_dtype)
    return result


def _shard_order(
    order: Mapping[int, Sequence[int | str]] | ShardOrder, mesh: DeviceMesh, ndim: int
) -> ShardOrder:
    entries = (
        ShardOrderEntry(
            dim + ndim if dim < 0 else dim,
            tuple(mesh._get_mesh_dim_by_name(a) if isinstance(a, str) else a for a in axes),
        )
        for dim, axes in (order.items() if isinstance(order, Mapping) else order)
    )
    return tuple(sorted(entries))


def _destination(*given: object) -> tuple[tuple[Placement, ...], DeviceMesh | None]:
    """The placements and the mesh, in whichever order they come."""
    meshes = [each for each in given if isinstance(each, DeviceMesh)]
    others = [each for each in given if each is not None and not isinstance(each, DeviceMesh)]
    if len(meshes) > 1 or len(others) != 1 or not isinstance(others[0], Iterable):
        raise TypeError(
            "expected a list of placements, one for each mesh dimension, and at most one mesh; "
            f"got {[*others, *meshes]}"
        )
    return tuple(others[0]), meshes[0] if meshes else None


@outside_graphs
def redistribute(
    dtensor: DTensor,
    *where: Sequence[Placement] | DeviceMesh | None,
    placements: Sequence[Placement] | None = None,
    mesh: DeviceMesh | None = None,
    device_mesh: DeviceMesh | None = None,
    shard_order: Mapping[int, Sequence[int | str]] | ShardOrder | None = None,
    async_op: bool = False,
    forward_dtype: torch.dtype | None = None,
    backward_dtype: torch.dtype | None = None,
) -> DTensor:
    """`dtensor.redistribute(mesh, placements)`. Every rank of both meshes must call.

    Args:
        dtensor: The tensor, which is left as it is.
        where: The placements and perhaps the mesh, in either order, unless they go by name.
        placements: One for each dimension of the target mesh.
        mesh: The target mesh, on any ranks; by default the tensor's own.
        device_mesh: DTensor's name for `mesh`.
        shard_order: For each sharded tensor dimension, its mesh dimensions, outermost first.
        async_op: Accepted for DTensor's sake. The result never needs a wait.
        forward_dtype: The dtype in which the tensor travels and arrives.
        backward_dtype: The dtype in which its gradient travels.
    """
    if not isinstance(dtensor, DTensor):
        raise TypeError(f"expected a DTensor, got {type(dtensor).__name__}; see redistribute_local")
    placements, mesh = _destination(*where, placements, mesh, device_mesh)
    mesh = dtensor._spec.mesh if mesh is None else mesh
    order = None if shard_order is None else _shard_order(shard_order, mesh, dtensor.ndim)
    dtype = forward_dtype or dtensor.dtype
    target = _Target(Side(mesh, placements, order), dtype, dtype)
    return _apply(dtensor, target, backward_dtype or dtensor.dtype)
