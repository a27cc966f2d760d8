"""Redistribution of plain tensors, each the tile of its rank."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from meshplan._layout import Layout
from meshplan.torch import _settings
from meshplan.torch._job import current_job
from meshplan.torch._move import Move, averaged_terms, outside_graphs, settled


class _Request(NamedTuple):
    src: Layout
    dst: Layout
    shape: tuple[int, ...]
    groups: tuple[dist.ProcessGroup, ...]

    def run(self, tile: torch.Tensor) -> torch.Tensor:
        key = (self, tile.dtype, tile.device, _settings.current)
        return current_job().prepared(key, lambda: Move(*self))(settled(tile))


class _Backward(NamedTuple):
    request: _Request
    divisor: int


def _reverse(request: _Request, grad_layout: Layout | None) -> _Backward:
    src, dst = request.src, request.dst
    for axis, kind in src.pending.items():
        if axis not in dst.pending and kind not in ("sum", "avg"):
            raise RuntimeError(
                f"the gradient of a tile under {axis}:{kind} depends on the other ranks' values; "
                "only sum and avg are differentiable"
            )
    # Along an axis that stays pending, each rank has its own term and its own gradient.
    back = src.with_pending(dst.pending if grad_layout is None else {})
    return _Backward(request._replace(src=grad_layout or dst, dst=back), averaged_terms(src, dst))


class _Redistribute(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, tile: torch.Tensor, request: _Request, grad_layout: Layout | None
    ) -> torch.Tensor:
        ctx.request, ctx.grad_layout, ctx.tile_shape = request, grad_layout, tile.shape
        return request.run(tile)

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        job = current_job()
        request, divisor = job.prepared(
            (_reverse, ctx.request, ctx.grad_layout), lambda: _reverse(ctx.request, ctx.grad_layout)
        )
        grad = _apply(grad, request, None)
        if job.rank not in request.dst.mesh:
            grad = grad.sum().expand(ctx.tile_shape)  # zeros, which stay in the graph
        return grad if divisor == 1 else grad / divisor, None, None


def _apply(tile: torch.Tensor, request: _Request, grad_layout: Layout | None) -> torch.Tensor:
    if not (tile.requires_grad and torch.is_grad_enabled()):
        return request.run(tile)
    result: torch.Tensor = _Redistribute.apply(tile, request, grad_layout)
    return result


@outside_graphs
def redistribute_local(
    tile: torch.Tensor,
    src: Layout,
    dst: Layout,
    shape: Sequence[int],
    *,
    grad_layout: Layout | None = None,
    groups: Sequence[dist.ProcessGroup] = (),
) -> torch.Tensor:
    """Move a tensor of which this rank holds `tile`. Every rank of both meshes must call.

    Args:
        tile: This rank's tile under `src`. Outside that mesh, any tensor of the dtype and device.
        src: The layout that the tensor has. Its mesh lists ranks of the default process group.
        dst: The layout that it gets, on any mesh.
        shape: The shape of the whole tensor.
        grad_layout: The layout in which the result's gradient will arrive, if it is not `dst`. If
            replicas are used for different work, their gradients are a pending sum: say so here.
        groups: Process groups to use where they fit. Each member of one must offer it.

    Returns:
        This rank's tile under `dst`, or an empty tensor outside that mesh.
    """
    extents = tuple(map(operator.index, shape))  # ranks compare requests as text
    return _apply(tile, _Request(src, dst, extents, tuple(groups)), grad_layout)
