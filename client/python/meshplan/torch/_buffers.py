"""The state dicts of a transfer, checked against what its plan is going to read and write."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Mapping
from typing import Literal, NamedTuple

import torch
from torch.distributed.tensor import DTensor

from meshplan import _native
from meshplan._client import encode
from meshplan._errors import InvalidArgumentError
from meshplan._layout import Layout, Shape, Span
from meshplan._manifest import Weight, stored
from meshplan.torch._move import settled
from meshplan.torch._placements import layout_of

StateDict = Mapping[str, torch.Tensor]
End = Literal["source", "target"]


class Key(NamedTuple):
    end: End
    name: str

    def __str__(self) -> str:
        return f"{self.end}[{self.name!r}]"


@functools.cache
def canonical_dtype(given: object) -> str:
    return _native.parse_dtype("" if given is None else encode(given).strip('"'))


@functools.cache
def _torch_dtype(given: object) -> torch.dtype:
    wanted = canonical_dtype(given)
    for dtype in vars(torch).values():
        try:
            if isinstance(dtype, torch.dtype) and canonical_dtype(dtype) == wanted:
                return dtype
        except InvalidArgumentError:
            continue
    raise InvalidArgumentError(f"dtype: PyTorch has no {given!r}")


@functools.lru_cache(maxsize=1024)
def _tile(layout: Layout, shape: Shape, rank: int) -> tuple[tuple[Span, ...], ...] | None:
    return layout.tile(shape, rank) if rank in layout.mesh and not layout.pending else None


def _casts(dtype: torch.dtype) -> bool:
    """Narrower floats need scales, which a plain cast would leave out."""
    return dtype.is_floating_point and dtype.itemsize >= 2


class _Need:
    def __init__(self, weight: Weight, layout: Layout | None) -> None:
        self.shape, self.dtype = tuple(weight.shape), _torch_dtype(weight.dtype)
        self.layout = layout  # if the buffer is exactly a tile
        self.extents = [0] * len(self.shape)

    def check(self, key: Key, given: torch.Tensor, rank: int) -> torch.Tensor:
        local = settled((given._local_tensor if isinstance(given, DTensor) else given).detach())
        cast = key.end == "source" and _casts(local.dtype) and _casts(self.dtype)
        if local.dtype != self.dtype and not cast:
            raise ValueError(f"{key} is {local.dtype}, but the manifest has {self.dtype}")
        if local.is_meta:
            raise ValueError(f"{key} is on the meta device, which holds no data")
        expanded = any(n > 1 and not s for n, s in zip(local.shape, local.stride(), strict=True))
        if key.end == "target" and (given.is_conj() or given.is_neg() or expanded):
            raise ValueError(f"{key} is a conjugated, negated or expanded view: not writable")
        if isinstance(given, DTensor) and any(p.is_partial() for p in given.placements):
            raise ValueError(f"{key} has a pending reduction: {given.placements}")
        fits = local.ndim == len(self.extents) and all(map(int.__ge__, local.shape, self.extents))
        needed = f"at least {self.extents}"
        if self.layout is not None:
            tile = _tile(self.layout, self.shape, rank) or ()
            extents = [sum(span.stop - span.start for span in spans) for spans in tile]
            fits, needed = list(local.shape) == extents, str(extents)
            if isinstance(given, DTensor) and _tile(layout_of(given), given.shape, rank) != tile:
                raise ValueError(
                    f"{key} of shape {list(given.shape)} lies as {layout_of(given)!r}, but the "
                    f"manifest has {list(self.shape)} as {self.layout!r}"
                )
        if not fits:
            raise ValueError(
                f"{key} has shape {list(local.shape)} on rank {rank}; expected {needed}"
            )
        return local


def _reach(tensor: torch.Tensor) -> range:
    last = sum((n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return range(tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.itemsize)


def _refuse_overlap(buffers: Mapping[Key, torch.Tensor]) -> None:
    """A later round would read what an earlier one has overwritten."""
    reaches = sorted(((_reach(t), key) for key, t in buffers.items()), key=lambda r: r[0].start)
    furthest: dict[End, tuple[int, Key | None]] = defaultdict(lambda: (0, None))
    for reach, key in reaches:
        stop, other = furthest["source" if key.end == "target" else "target"]
        if reach.start < stop:
            raise ValueError(f"{key} shares memory with {other}; give the target its own")
        if reach.stop > furthest[key.end][0]:
            furthest[key.end] = reach.stop, key


class Needs:
    """What one rank's copies ask of its buffers."""

    def __init__(self, rank: int) -> None:
        self._rank = rank
        self._needs: dict[Key, _Need] = {}

    def add(self, end: End, weight: Weight, offset: Shape, size: Shape) -> tuple[Key, torch.dtype]:
        """Notes a box, and returns its buffer and the dtype in which it travels."""
        side = stored(weight.src if end == "source" else weight.dst)
        assert side is not None
        key = Key(end, side.buffer or weight.name)
        if key not in self._needs:
            alone = isinstance(side.where, Layout) and not side.buffer and not side.offset
            self._needs[key] = _Need(weight, side.where if alone else None)  # type: ignore[arg-type]
        need = self._needs[key]
        if need.dtype != _torch_dtype(weight.dtype) or len(need.extents) != len(size):
            raise ValueError(f"{key} holds tensors of different dtypes or numbers of dimensions")
        need.extents = [max(e, o + n) for e, o, n in zip(need.extents, offset, size, strict=True)]
        return key, need.dtype

    def bind(self, source: StateDict, target: StateDict) -> dict[Key, torch.Tensor]:
        """The local tensors, once they are known to hold every box."""
        buffers = {}
        for key, need in self._needs.items():
            given = (source if key.end == "source" else target).get(key.name)
            if given is None:
                raise ValueError(f"{key} is missing on rank {self._rank}")
            buffers[key] = need.check(key, given, self._rank)
        _refuse_overlap(buffers)
        return buffers
