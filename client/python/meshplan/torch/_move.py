"""One rank's part of a redistribution: planned, agreed on, and then run any number of times."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import torch
import torch.distributed as dist
from torch.distributed._functional_collectives import AsyncCollectiveTensor

from meshplan._layout import Layout
from meshplan._plan import Step, plan
from meshplan.torch import _collectives, _settings
from meshplan.torch._job import current_job
from meshplan.torch._pairwise import Pairwise, Run
from meshplan.torch._wire import Channel, box

F = TypeVar("F", bound=Callable[..., object])


def outside_graphs(function: F) -> F:
    """Has torch.compile break its graph at the function, which keeps its type."""
    return cast("F", torch.compiler.disable(function))  # type: ignore[no-untyped-call]


def dtype_name(dtype: torch.dtype) -> str:
    """Plans depend on the size of an element alone, and PyTorch keeps adding types."""
    return {1: "uint8", 2: "int16", 4: "int32", 8: "int64", 16: "complex128"}[dtype.itemsize]


def settled(tile: torch.Tensor) -> torch.Tensor:
    """The tile with nothing left to wait for or to apply, since its bytes are read directly."""
    if isinstance(tile, AsyncCollectiveTensor):
        tile = tile.wait()
    return tile.resolve_conj().resolve_neg()


def averaged_terms(src: Layout, dst: Layout) -> int:
    """How many terms the move averages into one."""
    axes = (axis for axis, kind in src.pending.items() if kind == "avg" and axis not in dst.pending)
    return math.prod(src.mesh.axes[axis] for axis in axes)


def _copy(tile: torch.Tensor) -> torch.Tensor:
    return tile.clone(memory_format=torch.contiguous_format)


def _slice(step: Step, is_last: bool) -> Run:
    """A later step reads the slice where it lies. A result must not keep the whole alive."""
    assert step.send
    shape, own = step.send.shape, box(step.send.offsets[0], step.send.sizes[0])

    def copied(tile: torch.Tensor) -> torch.Tensor:
        # Not a view, which autograd would forbid the caller to change in place.
        result, piece = tile.new_empty(step.out_shape), tile.reshape(shape)[own]
        result.view(piece.shape).copy_(piece)
        return result

    return copied if is_last else lambda tile: tile.reshape(shape)[own].reshape(step.out_shape)


class Move:
    """Its first call prepares it, in step with the other ranks of both meshes."""

    def __init__(
        self, src: Layout, dst: Layout, shape: Sequence[int], offered: Sequence[dist.ProcessGroup]
    ) -> None:
        self._src, self._dst, self._shape, self._offered = src, dst, tuple(shape), offered
        self._settings, self._rank = _settings.current, current_job().rank
        self._is_source, self._is_target = self._rank in src.mesh, self._rank in dst.mesh
        self._runs: list[Run] | None = None

    def __call__(self, tile: torch.Tensor) -> torch.Tensor:
        """The target tile: `tile` itself if nothing moves, and otherwise new and contiguous."""
        if not (self._is_source or self._is_target):
            return tile.new_empty(0)
        if tile.is_meta:
            shape = self._dst.local_shape(self._shape, self._rank) if self._is_target else (0,)
            return tile.new_empty(shape)
        if self._runs is None:
            self._agree(tile)
            self._runs = self._prepare(tile)
        elif self._settings.check == "always":
            self._agree(tile)
        else:
            self._check(tile)
        if not self._is_source:
            tile = tile.new_empty(self._plan.src_shape)
        for run in self._runs:
            tile = run(tile)
        return tile if self._is_target else tile.new_empty(0)

    def _agree(self, tile: torch.Tensor) -> None:
        src, dst, settings = self._src, self._dst, self._settings
        team = self._team = current_job().team(
            {*src.mesh.ranks, *dst.mesh.ranks}, tile.device, self._offered
        )
        self._request = (
            f"move a {tile.dtype} tensor of shape {list(self._shape)} from {src!r} to {dst!r} "
            f"with {settings}"
        )
        # Inside one node, the least traffic is a better guide than a preset's figures.
        guessed = settings.topology == _settings.FOUND_TOPOLOGY and team.node_count == 1
        always = settings.check == "always"
        with team.sharing_errors(None if always else self._request):
            self._plan = plan(
                src,
                dst,
                self._shape,
                dtype=dtype_name(tile.dtype),
                rank=self._rank,
                steps=settings.steps,
                all_to_all=settings.all_to_all,
                topology=None if guessed else team.place(settings.topology),
            )
            self._check(tile)
        team.agree(self._request, self._plan.fingerprint, again=always)

    def _check(self, tile: torch.Tensor) -> None:
        if self._is_source and tile.shape != self._plan.src_shape:
            raise ValueError(
                f"rank {self._rank} holds a tile of shape {list(tile.shape)}, but needs one of "
                f"{list(self._plan.src_shape)} to {self._request}"
            )

    def _prepare(self, tile: torch.Tensor) -> list[Run]:
        steps, dtype = self._plan.steps, tile.dtype
        terms = averaged_terms(self._src, self._dst)
        if terms == 1 or dtype.is_floating_point or dtype.is_complex:
            return self._prepare_steps(steps, dtype, tile.device)
        # Integers are summed wide and divided once, so that no step overflows or truncates.
        sums = [step._replace(reduce="sum") if step.reduce == "avg" else step for step in steps]
        return [
            lambda tile: tile.to(torch.int64),
            *self._prepare_steps(sums, torch.int64, tile.device),
            lambda tile: tile.div(terms, rounding_mode="trunc").to(dtype),
        ]

    def _prepare_steps(
        self, steps: Sequence[Step], dtype: torch.dtype, device: torch.device
    ) -> list[Run]:
        channel = Channel(self._team.group, self._plan.fingerprint, self._settings.transport)
        pairwise = Pairwise(channel, self._rank)
        own = [step for step in steps if step.group or any(src != dst for src, dst in step.pairs)]
        if steps and not own:
            return [_copy]
        runs: list[Run] = []
        owned = False  # whether the buffer is contiguous, whole, and no one else's
        for step in own:
            if step.op == "slice":
                runs.append(_slice(step, is_last=step is own[-1]))
            else:
                runs.append(self._collective(step, dtype, device, owned) or pairwise.prepare(step))
            owned = step.op != "slice"
        return runs

    def _collective(
        self, step: Step, dtype: torch.dtype, device: torch.device, owned: bool
    ) -> Run | None:
        transport, backend = self._settings.transport, self._team.group.backend
        groups, wanted = current_job().groups, (step.group, device.type, self._offered)
        if transport == "auto" and backend == "gloo":
            # Its other collectives are slower than sends and receives, it rounds narrow floats
            # at every hop, and it never gains enough to pay for a new group.
            suits = step.op == "all_to_all" or (step.op == "all_reduce" and dtype.itemsize >= 4)
            suits = suits and groups.at_hand(*wanted) is not None
        else:
            suits = transport != "pairs"
        if not suits:
            return None
        return _collectives.prepare(step, dtype, backend, owned, lambda: groups.of(*wanted))
