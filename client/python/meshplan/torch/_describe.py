"""Manifests read off the state dicts themselves."""

from __future__ import annotations

import functools
import hashlib
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch.distributed.tensor import DTensor

from meshplan._layout import Layout, remembered_layout
from meshplan._manifest import Manifest, Weight
from meshplan._mesh import Mesh
from meshplan.torch._buffers import End, StateDict, local_of, state_dicts
from meshplan.torch._job import current_job
from meshplan.torch._placements import layout_of


class _Tensor(NamedTuple):
    end: str
    name: str
    shape: list[int]
    dtype: str
    axes: str
    layout: str


def _sample(tensor: torch.Tensor) -> str:
    """A digest of a few values, which tells copies from different shards of one shape."""
    local = local_of(tensor)
    if local.is_meta or not local.numel():
        return ""
    few = local[tuple(slice(None, None, extent // 8 + 1) for extent in local.shape)]
    packed = few.clone(memory_format=torch.contiguous_format).flatten().view(torch.uint8)
    return hashlib.blake2b(bytes(packed.tolist()), digest_size=6).hexdigest()


def _report(ends: dict[End, StateDict], rank: int) -> str:
    """The copies of tensors on whose meshes this rank is the first, by mesh, as JSON."""
    alone = Mesh("dim_0=1", [rank])
    by_mesh: dict[Mesh, list[tuple[_Tensor, str]]] = defaultdict(list)
    for end, tensors in ends.items():
        for name, tensor in tensors.items():
            if isinstance(tensor, DTensor):
                layout = layout_of(tensor)
            elif isinstance(tensor, torch.Tensor):
                layout = remembered_layout(alone, ",".join(["None"] * tensor.ndim))
            else:
                continue
            if layout.mesh.ranks[0] != rank:
                continue
            described = list(tensor.shape), str(tensor.dtype), str(layout.mesh), str(layout)
            sample = _sample(tensor) if end == "source" else ""
            by_mesh[layout.mesh].append((_Tensor(end, name, *described), sample))
    return json.dumps([(list(mesh.ranks), held) for mesh, held in by_mesh.items()])


class _Copies:
    """Copies of a tensor on separate meshes are replicas along one more axis."""

    def __init__(self, tensor: _Tensor) -> None:
        self.tensor = tensor
        self.rank_lists: list[tuple[int, ...]] = []
        self.first_rank_with: dict[str, int] = {}  # each sample

    def layout(self, mesh: Callable[[str, tuple[tuple[int, ...], ...]], Mesh]) -> Layout:
        return remembered_layout(mesh(self.tensor.axes, tuple(self.rank_lists)), self.tensor.layout)


def _collect(reports: list[str]) -> dict[tuple[str, str], _Copies]:
    found: dict[tuple[str, str], _Copies] = {}
    for report in reports:
        for listed, tensors in json.loads(report):
            ranks = tuple(listed)
            for fields, sample in tensors:
                tensor = _Tensor(*fields)
                copies = found.setdefault((tensor.end, tensor.name), _Copies(tensor))
                if tensor != copies.tensor:
                    raise ValueError(
                        f"{tensor.end}[{tensor.name!r}] differs between ranks: "
                        f"{copies.tensor} and {tensor}"
                    )
                copies.rank_lists.append(ranks)
                copies.first_rank_with.setdefault(sample, ranks[0])
    return found


def _weights(found: dict[tuple[str, str], _Copies]) -> Iterator[Weight]:
    @functools.cache
    def mesh(axes: str, rank_lists: tuple[tuple[int, ...], ...]) -> Mesh:
        return Mesh(f"copy={len(rank_lists)},{axes}", [r for ranks in rank_lists for r in ranks])

    for (end, name), wanted in found.items():
        if end != "target":
            continue
        held, shape = found.get(("source", name)), wanted.tensor.shape
        if held is None:
            raise ValueError(f"no rank has a source for target[{name!r}]")
        if held.tensor.shape != shape:
            raise ValueError(f"source[{name!r}] has shape {held.tensor.shape}, its target {shape}")
        if len(held.first_rank_with) > 1:
            one, other, *_ = held.first_rank_with.values()
            raise ValueError(
                f"source[{name!r}] has different values on ranks {one} and {other}. Give shards as "
                "one DTensor, or write a Manifest; or leave it out on all ranks but one"
            )
        yield Weight(
            name, tuple(shape), wanted.tensor.dtype, held.layout(mesh), wanted.layout(mesh)
        )


def describe(
    source: StateDict | None = None,
    target: StateDict | None = None,
    *,
    ranks: Sequence[int] | None = None,
    device: torch.device | str | None = None,
    max_round_bytes: int | None = None,
) -> Manifest:
    """The manifest that fills each tensor in any rank's `target` from the source of the same name.

    A plain tensor is a whole copy. All of `ranks`, by default the whole job, must call, and all
    get the same manifest. `device` is as for `transfer`.
    """
    job = current_job()
    everyone = range(job.default.size()) if ranks is None else ranks
    device = job.travel_device(device, source, target)
    team = job.team(everyone, device, ())
    with team.sharing_errors():
        mine = _report(state_dicts(source, target), job.rank)
    team.compare("describe a model", "none")
    reports = team.texts("" if mine == "[]" else mine)
    return Manifest(_weights(_collect(reports)), max_round_bytes=max_round_bytes)
