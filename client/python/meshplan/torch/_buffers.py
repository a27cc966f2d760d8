"""The state dicts of a transfer, checked against what its plan is going to read and write."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping
from typing import Literal, NamedTuple

import torch
from torch.distributed.tensor import DTensor

from meshplan import _native
from meshplan._client import plain
from meshplan._errors import InvalidArgumentError
from meshplan._layout import Layout, Shape, Tile
from meshplan._manifest import Manifest, Stored, Weight
from meshplan._transfer import Rounds
from meshplan.torch._move import settled
from meshplan.torch._placements import layout_of

StateDict = Mapping[str, torch.Tensor]
End = Literal["source", "target"]


class Key(NamedTuple):
    end: End
    name: str

    def __str__(self) -> str:
        return f"{self.end}[{self.name!r}]"


class _Need(NamedTuple):
    dtype: torch.dtype
    extents: Shape  # where the furthest box ends
    layout: Layout | None  # if the buffer is exactly a tile
    shape: Shape  # of the tensor that it is then a tile of


def state_dicts(source: StateDict | None, target: StateDict | None) -> dict[End, StateDict]:
    ends: dict[End, StateDict | None] = {"source": source, "target": target}
    for end, given in ends.items():
        if not isinstance(given, Mapping | None):
            raise TypeError(
                f"{end}: expected tensors by name, such as model.state_dict(); "
                f"got a {type(given).__name__}"
            )
    return {end: given or {} for end, given in ends.items()}


def local_of(tensor: torch.Tensor) -> torch.Tensor:
    return settled((tensor._local_tensor if isinstance(tensor, DTensor) else tensor).detach())


@functools.cache
def canonical_dtype(given: object) -> str:
    return _native.parse_dtype(given or "" if isinstance(given, str | None) else str(plain(given)))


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
def _tile(layout: Layout, shape: Shape, rank: int) -> Tile | None:
    return layout.tile(shape, rank) if rank in layout.mesh and not layout.pending else None


@functools.lru_cache(maxsize=1024)
def _tile_shape(layout: Layout, shape: Shape, rank: int) -> Shape:
    return layout.local_shape(shape, rank)


def _casts(dtype: torch.dtype) -> bool:
    """Narrower floats need scales, which a plain cast would leave out."""
    return dtype.is_floating_point and dtype.itemsize >= 2


def _check_dtensor(key: Key, given: DTensor, need: _Need, rank: int) -> None:
    if any(p.is_partial() for p in given.placements):
        raise ValueError(f"{key} has a pending reduction: {given.placements}")
    if need.layout is None:
        return
    if _tile(layout_of(given), given.shape, rank) != _tile(need.layout, need.shape, rank):
        raise ValueError(
            f"{key} of shape {list(given.shape)} lies as {layout_of(given)!r}, but the "
            f"manifest has {list(need.shape)} as {need.layout!r}"
        )


def _check_writable(key: Key, given: torch.Tensor, local: torch.Tensor) -> None:
    strides = local.stride()
    expanded = 0 in strides and any(
        n > 1 and not s for n, s in zip(local.shape, strides, strict=True)
    )
    if expanded or given.is_conj() or given.is_neg():
        raise ValueError(f"{key} is a conjugated, negated or expanded view: not writable")


def _check_shape(key: Key, shape: Shape, need: _Need, rank: int) -> None:
    if need.layout is None:
        extents, bound = need.extents, "at least "
        fits = len(shape) == len(extents) and all(map(operator.ge, shape, extents))
    else:
        extents, bound = _tile_shape(need.layout, need.shape, rank), ""
        fits = shape == extents
    if not fits:
        raise ValueError(
            f"{key} has shape {list(shape)} on rank {rank}; expected {bound}{list(extents)}"
        )


def _checked(key: Key, given: torch.Tensor, need: _Need, rank: int) -> torch.Tensor:
    if not isinstance(given, torch.Tensor):
        raise TypeError(f"{key} is a {type(given).__name__}, not a tensor")
    local = local_of(given)
    cast = key.end == "source" and _casts(local.dtype) and _casts(need.dtype)
    if local.dtype != need.dtype and not cast:
        raise ValueError(f"{key} is {local.dtype}, but the manifest has {need.dtype}")
    if local.is_meta:
        raise ValueError(f"{key} is on the meta device, which holds no data")
    if key.end == "target":
        _check_writable(key, given, local)
    if isinstance(given, DTensor):
        _check_dtensor(key, given, need, rank)
    _check_shape(key, local.shape, need, rank)
    return local


def _addresses(tensor: torch.Tensor) -> tuple[int, int]:
    start, size = tensor.data_ptr(), tensor.nbytes
    if not tensor.is_contiguous():
        strides = tensor.stride()
        size = (sum(map(operator.mul, tensor.shape, strides)) - sum(strides) + 1) * tensor.itemsize
    return start, start + size


def _refuse_overlap(buffers: Mapping[Key, torch.Tensor]) -> None:
    """A later round would read what an earlier one has overwritten."""
    furthest: dict[End, tuple[int, Key | None]] = {"source": (0, None), "target": (0, None)}
    for start, stop, key in sorted((*_addresses(t), key) for key, t in buffers.items()):
        other_stop, other = furthest["source" if key.end == "target" else "target"]
        if start < other_stop:
            raise ValueError(f"{key} shares memory with {other}; give the target its own")
        if stop > furthest[key.end][0]:
            furthest[key.end] = stop, key


class Buffers(NamedTuple):
    """The local tensor that holds each weight, by the weight's place in the manifest."""

    sources: dict[int, torch.Tensor]
    targets: dict[int, torch.Tensor]


class Needs:
    """What one rank's copies ask of its buffers."""

    def __init__(self, manifest: Manifest, rounds: Rounds, rank: int) -> None:
        self._rank = rank
        self._needs: dict[Key, _Need] = {}
        weights, (read, written) = manifest.weights, rounds.reach()
        self._sources = {w: self._add("source", weights[w], ends) for w, ends in read.items()}
        self._targets = {w: self._add("target", weights[w], ends) for w, ends in written.items()}
        # What each weight travels as.
        self.dtypes = {w: _torch_dtype(weights[w].dtype) for w in read | written}

    def _add(self, end: End, weight: Weight, extents: Shape) -> Key:
        side, name = weight.src if end == "source" else weight.dst, weight.name
        if isinstance(side, Stored):
            name = side.buffer or name
            alone = not side.buffer and side.offset is None
            side = side.where if alone and isinstance(side.where, Layout) else None
        key, dtype = Key(end, name), _torch_dtype(weight.dtype)
        if earlier := self._needs.get(key):
            if earlier.dtype != dtype or len(earlier.extents) != len(extents):
                raise ValueError(
                    f"{key} holds tensors of different dtypes or numbers of dimensions"
                )
            side, extents = None, tuple(map(max, earlier.extents, extents))
        self._needs[key] = _Need(dtype, extents, side, tuple(weight.shape))
        return key

    def bind(self, held: Mapping[End, StateDict]) -> Buffers:
        """The local tensors, once they are known to hold every box."""
        buffers = {}
        for key, need in self._needs.items():
            given = held[key.end].get(key.name)
            if given is None:
                raise ValueError(f"{key} is missing on rank {self._rank}")
            buffers[key] = _checked(key, given, need, self._rank)
        _refuse_overlap(buffers)
        return Buffers(
            {weight: buffers[key] for weight, key in self._sources.items()},
            {weight: buffers[key] for weight, key in self._targets.items()},
        )
