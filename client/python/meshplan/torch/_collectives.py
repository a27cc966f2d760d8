"""Steps as the backend's collectives. Pieces are laid out in the order of the process group."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence

import torch
import torch.distributed as dist

from meshplan._layout import Shape
from meshplan._plan import Pieces, Step
from meshplan.torch._groups import Group
from meshplan.torch._pairwise import Run, parts_of
from meshplan.torch._reductions import backend_op
from meshplan.torch._wire import Parcel, box


def _grid(offsets: Sequence[Shape]) -> list[tuple[int, Shape]] | None:
    """The offsets as nested, ascending runs of (count, step), outermost first, if they are such."""
    if len(offsets) == 1:
        return []
    steps = [tuple(map(operator.sub, b, a)) for a, b in itertools.pairwise(offsets)]
    breaks = [place for place, step in enumerate(steps, 1) if step != steps[0]]
    count = math.gcd(len(offsets), *breaks)
    outer = _grid(offsets[::count]) if count > 1 and min(steps[0]) >= 0 else None
    return None if outer is None else [*outer, (count, steps[0])]


class _InGroupOrder:
    def __init__(self, pieces: Pieces, step: Step, group: Group) -> None:
        by_rank = dict(parts_of(pieces, step.group))
        self.counts = [math.prod(by_rank[r][1]) if r in by_rank else 0 for r in group.ranks]
        bounds = [by_rank[r] for r, count in zip(group.ranks, self.counts, strict=True) if count]
        self._shape, self._boxes = pieces.shape, [box(*each) for each in bounds]
        # Equal pieces in a grid are one view, and one copy at most, however large the group is.
        alike = len({size for _, size in bounds}) == 1
        self._grid = _grid([offset for offset, _ in bounds]) if alike else None

    def parcel(self, buffer: torch.Tensor) -> Parcel:
        seen = buffer.reshape(self._shape)
        if self._grid is None:
            return Parcel.of([seen[each] for each in self._boxes], buffer.device)
        first = seen[self._boxes[0]]
        counts = [count for count, _ in self._grid]
        strides = [sum(map(operator.mul, step, seen.stride())) for _, step in self._grid]
        whole = first.as_strided([*counts, *first.shape], [*strides, *first.stride()])
        return Parcel.of([whole], buffer.device)


def _even(pieces: Pieces | None, step: Step) -> bool:
    """Whether all members have equal, non-empty pieces. All of them see the same here."""
    if pieces is None or len(pieces.members) != len(step.group):
        return False
    return len(set(pieces.elements)) == 1 and pieces.elements[0] > 0


def prepare(
    step: Step, dtype: torch.dtype, backend: str, owned: bool, group: Callable[[], Group]
) -> Run | None:
    """None if no collective fits. `owned` says that the step may overwrite its input."""
    op = backend_op(step.reduce, dtype, backend)
    if step.op == "all_to_all":
        return _all_to_all(step, group(), dtype.itemsize)
    if step.op == "all_gather" and _even(step.receive, step):
        return _all_gather(step, group())
    if step.op == "reduce_scatter" and op is not None and _even(step.send, step):
        return _reduce_scatter(step, group(), op)
    if step.op == "all_reduce" and op is not None and all(step.in_shape):
        return _all_reduce(group(), op, owned)
    return None


def _all_to_all(step: Step, group: Group, item_bytes: int) -> Run:
    assert step.send
    assert step.receive
    send, receive = _InGroupOrder(step.send, step, group), _InGroupOrder(step.receive, step, group)
    send_bytes = [count * item_bytes for count in send.counts]
    receive_bytes = [count * item_bytes for count in receive.counts]

    def run(tile: torch.Tensor) -> torch.Tensor:
        result = tile.new_empty(step.out_shape)
        landing, packed = receive.parcel(result), send.parcel(tile).pack()
        dist.all_to_all_single(
            landing.bytes, packed, receive_bytes, send_bytes, group.process_group
        )
        landing.unpack()
        return result

    return run


def _all_gather(step: Step, group: Group) -> Run:
    assert step.receive
    receive = _InGroupOrder(step.receive, step, group)

    def run(tile: torch.Tensor) -> torch.Tensor:
        result = tile.new_empty(step.out_shape)
        landing, packed = receive.parcel(result), Parcel.of([tile], tile.device).pack()
        dist.all_gather_single(landing.bytes, packed, group.process_group)
        landing.unpack()
        return result

    return run


def _reduce_scatter(step: Step, group: Group, op: dist.ReduceOp.RedOpType) -> Run:
    assert step.send
    send = _InGroupOrder(step.send, step, group)

    def run(tile: torch.Tensor) -> torch.Tensor:
        result = tile.new_empty(step.out_shape)
        packed = send.parcel(tile).pack().view(tile.dtype)
        dist.reduce_scatter_single(result.view(-1), packed, op, group.process_group)
        return result

    return run


def _all_reduce(group: Group, op: dist.ReduceOp.RedOpType, owned: bool) -> Run:
    def run(tile: torch.Tensor) -> torch.Tensor:
        result = tile if owned else tile.clone(memory_format=torch.contiguous_format)
        dist.all_reduce(result, op, group.process_group)
        return result

    return run
