"""Manifests read off the state dicts themselves."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch.distributed.tensor import DTensor

from meshplan._client import encode
from meshplan._layout import Layout
from meshplan._manifest import Manifest, Weight
from meshplan._mesh import Mesh
from meshplan.torch._buffers import StateDict, travel_device
from meshplan.torch._job import current_job
from meshplan.torch._placements import layout_of
from meshplan.torch._team import Team


class _Report(NamedTuple):
    """One copy of a tensor, as the first rank of its mesh tells it."""

    end: str
    name: str
    shape: list[int]
    dtype: str
    axes: str
    layout: str
    ranks: Sequence[int]


def _reports(end: str, tensors: StateDict, rank: int) -> Iterator[_Report]:
    for name, tensor in tensors.items():
        if isinstance(tensor, DTensor):
            layout = layout_of(tensor)
        elif isinstance(tensor, torch.Tensor):
            layout = Layout.from_dims(Mesh("dim_0=1", [rank]), [()] * tensor.ndim)
        else:
            continue
        mesh, shape = layout.mesh, list(tensor.shape)
        if mesh.ranks[0] == rank:
            yield _Report(end, name, shape, str(tensor.dtype), str(mesh), str(layout), mesh.ranks)


def _from_everyone(team: Team, mine: list[_Report]) -> Iterator[_Report]:
    """As JSON, since all_gather_object would unpickle what other ranks send."""
    text = torch.frombuffer(bytearray(encode(mine).encode()), dtype=torch.uint8).to(team.device)
    sizes = team.gather(len(text))
    texts = [text.new_empty(max(sizes)) for _ in sizes]
    padded = torch.nn.functional.pad(text, (0, max(sizes) - len(text)), value=ord(" "))
    dist.all_gather(texts, padded, group=team.group.process_group)
    return (_Report(*fields) for each in texts for fields in json.loads(bytes(each.tolist())))


def _merged(copies: list[_Report]) -> Layout:
    """Copies on separate meshes are replicas along one more axis."""
    first = copies[0]
    for other in copies:
        if other[:-1] != first[:-1]:
            raise ValueError(f"{first.end}[{first.name!r}] differs between ranks: {first}, {other}")
    ranks = [rank for copy in copies for rank in copy.ranks]
    return Layout(Mesh(f"copy={len(copies)},{first.axes}", ranks), first.layout)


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
        mine = [*_reports("source", source, job.rank), *_reports("target", target, job.rank)]
    team.compare("describe a model", "none")

    found: dict[str, dict[str, list[_Report]]] = defaultdict(lambda: defaultdict(list))
    for report in _from_everyone(team, mine):
        found[report.end][report.name].append(report)
    weights = []
    for name, wanted in found["target"].items():
        held, shape = found["source"][name], wanted[0].shape
        if not held:
            raise ValueError(f"no rank has a source for target[{name!r}]")
        if held[0].shape != shape:
            raise ValueError(f"source[{name!r}] has shape {held[0].shape}, and its target {shape}")
        weights.append(Weight(name, tuple(shape), wanted[0].dtype, _merged(held), _merged(wanted)))
    return Manifest(weights, max_round_bytes=max_round_bytes)
