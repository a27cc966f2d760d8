"""Manifests read off the state dicts themselves."""

from __future__ import annotations

import functools
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch.distributed.tensor import DTensor

from meshplan._client import encode
from meshplan._layout import Layout
from meshplan._manifest import Manifest, Weight
from meshplan._mesh import Mesh
from meshplan.torch._buffers import StateDict, travel_device
from meshplan.torch._job import current_job
from meshplan.torch._placements import layout_of


class _Tensor(NamedTuple):
    end: str
    name: str
    shape: list[int]
    dtype: str
    axes: str
    layout: str


def _report(state_dicts: dict[str, StateDict], rank: int) -> str:
    """The copies of tensors on whose meshes this rank is the first, by mesh, as JSON."""
    alone = Mesh("dim_0=1", [rank])
    by_mesh: dict[Mesh, list[_Tensor]] = defaultdict(list)
    for end, tensors in state_dicts.items():
        for name, tensor in tensors.items():
            if isinstance(tensor, DTensor):
                layout = layout_of(tensor)
            elif isinstance(tensor, torch.Tensor):
                layout = Layout.from_dims(alone, [()] * tensor.ndim)
            else:
                continue
            described = list(tensor.shape), str(tensor.dtype), str(layout.mesh), str(layout)
            by_mesh[layout.mesh].append(_Tensor(end, name, *described))
    return encode([(mesh.ranks, held) for mesh, held in by_mesh.items() if mesh.ranks[0] == rank])


class _Copies:
    """Copies of a tensor on separate meshes are replicas along one more axis."""

    def __init__(self, tensor: _Tensor) -> None:
        self.tensor = tensor
        self.rank_lists: list[tuple[int, ...]] = []

    def layout(self, mesh: Callable[[str, tuple[tuple[int, ...], ...]], Mesh]) -> Layout:
        return Layout(mesh(self.tensor.axes, tuple(self.rank_lists)), self.tensor.layout)


def _collect(reports: list[str]) -> dict[tuple[str, str], _Copies]:
    found: dict[tuple[str, str], _Copies] = {}
    for report in reports:
        for listed, tensors in json.loads(report):
            ranks = tuple(listed)
            for tensor in map(_Tensor._make, tensors):
                copies = found.setdefault((tensor.end, tensor.name), _Copies(tensor))
                if tensor != copies.tensor:
                    raise ValueError(
                        f"{tensor.end}[{tensor.name!r}] differs between ranks: "
                        f"{copies.tensor} and {tensor}"
                    )
                copies.rank_lists.append(ranks)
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
    job, source, target = current_job(), source or {}, target or {}
    everyone = range(job.default.size()) if ranks is None else ranks
    team = job.team(everyone, travel_device(device, source, target), ())
    with team.sharing_errors():
        mine = _report({"source": source, "target": target}, job.rank)
    team.compare("describe a model", "none")
    reports = team.texts("" if mine == "[]" else mine)
    return Manifest(_weights(_collect(reports)), max_round_bytes=max_round_bytes)
