"""One DTensor redistribution on local tensors: a planned move, and what must go around it."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch.distributed.tensor import Partial, Shard
from torch.distributed.tensor.placement_types import _MaskPartial

from meshplan.torch._move import Move, settled
from meshplan.torch._pairwise import Run
from meshplan.torch._placements import (
    REDUCTIONS,
    Leftover,
    Reading,
    Side,
    groups_of,
    is_plain_partial,
    mesh_of,
)


def _fill_with_zeros(leftover: Leftover, rank: int) -> Run:
    """Turns a shard into a term of a pending sum."""
    spans = leftover.cut.tile(leftover.shape, rank)[leftover.dim]
    start = spans[0].start if spans else 0

    def run(tile: torch.Tensor) -> torch.Tensor:
        term = tile.new_zeros(leftover.shape)
        term.narrow(leftover.dim, start, tile.size(leftover.dim)).copy_(tile)
        return term

    return run


def _mask(placement: _MaskPartial) -> Run:
    """Leaves a plain pending sum, by zeroing what an embedding looked up outside its shard."""

    def run(tile: torch.Tensor) -> torch.Tensor:
        placement.mask_buffer.apply_mask(tile)  # type: ignore[no-untyped-call]
        placement.mask_buffer.release_mask()  # type: ignore[no-untyped-call]
        return tile

    return run


def _reduce_its_own_way(placement: Partial, source: Side, axis: int) -> Run:
    return lambda tile: settled(placement._reduce_value(tile, source.device_mesh, axis))


def _gained_axes(source: Side, target: Side) -> list[str]:
    """The axes that turn from shards into a pending sum. No other reduction can be gained."""
    mesh, gained = mesh_of(source.device_mesh), []
    for axis, after in enumerate(target.placements):
        if not after.is_partial():
            continue
        if mesh != mesh_of(target.device_mesh):
            raise RuntimeError(f"Can not redistribute to {after} on another mesh")
        before = source.placements[axis]
        if isinstance(before, Shard) and type(after) is Partial and after.reduce_op == "sum":
            gained.append(list(mesh.axes)[axis])
        elif before != after or type(before) is not type(after):
            raise RuntimeError(
                f"Can not redistribute from {before} to {after}, "
                "only Shard to Partial(sum) redistribution is supported"
            )
    return gained


def stages(source: Side, target: Side, shape: Sequence[int], rank: int) -> list[Run]:
    """What to apply, in turn, to this rank's local tensor."""
    gained = _gained_axes(source, target)
    src, dst = Reading(source, shape, apart=gained), Reading(target, shape)
    kept = [a for a, p in zip(dst.mesh.axes, target.placements, strict=True) if p.is_partial()]
    groups = groups_of(source.device_mesh, target.device_mesh)

    runs: list[Run] = []
    pending = dict.fromkeys(gained, "sum")
    for axis, (name, placement) in enumerate(zip(src.mesh.axes, source.placements, strict=True)):
        if not isinstance(placement, Partial):
            continue
        if is_plain_partial(placement):
            pending[name] = REDUCTIONS[placement.reduce_op]
        elif name in kept:
            pending[name] = "sum"  # any kind will do for terms that only move
        elif isinstance(placement, _MaskPartial):
            pending[name] = REDUCTIONS[placement.reduce_op]
            runs.append(_mask(placement))
        else:
            runs.append(_reduce_its_own_way(placement, source, axis))
    if rank not in src.mesh:
        runs.clear()

    for left in reversed(src.leftovers(rank)):
        if left.axis in gained:
            runs.append(_fill_with_zeros(left, rank))
        else:
            runs.append(Move(left.cut, left.whole, left.shape, groups))
    runs.append(Move(src.layout(pending), dst.layout({a: pending[a] for a in kept}), shape, groups))
    return runs + [Move(left.whole, left.cut, left.shape, groups) for left in dst.leftovers(rank)]
