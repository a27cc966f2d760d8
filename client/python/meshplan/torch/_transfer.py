"""Whole-model transfers between state dicts."""

from __future__ import annotations

import dataclasses
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import torch

import meshplan
from meshplan._client import Progress, encode
from meshplan._manifest import Manifest
from meshplan._transfer import TransferCost, WeightCopy
from meshplan.torch import _settings
from meshplan.torch._buffers import End, Key, Needs, StateDict, canonical_dtype
from meshplan.torch._job import current_job
from meshplan.torch._team import Team
from meshplan.torch._wire import Box, Channel, Parcel, box


class _Part(NamedTuple):
    key: Key
    dtype: torch.dtype
    box: Box


class _Round:
    def __init__(
        self, copies: Iterable[WeightCopy], manifest: Manifest, needs: Needs, rank: int
    ) -> None:
        def part(end: End, weight: int, offset: tuple[int, ...], size: tuple[int, ...]) -> _Part:
            return _Part(*needs.add(end, manifest.weights[weight], offset, size), box(offset, size))

        self._sends: dict[int, list[_Part]] = defaultdict(list)
        self._receives: dict[int, list[_Part]] = defaultdict(list)
        for copy in copies:
            if copy.src == rank:
                end: End = "target" if copy.relay else "source"
                self._sends[copy.dst].append(part(end, copy.src_weight, copy.src_offset, copy.size))
            if copy.dst == rank:
                self._receives[copy.src].append(
                    part("target", copy.weight, copy.dst_offset, copy.size)
                )
        self._own = list(zip(self._receives.pop(rank, ()), self._sends.pop(rank, ()), strict=True))

    @torch.inference_mode()  # in which alone an engine's inference tensors can be written
    def run(
        self, buffers: Mapping[Key, torch.Tensor], channel: Channel, device: torch.device
    ) -> None:
        def view(part: _Part) -> torch.Tensor:
            return buffers[part.key][part.box]

        def parcel(parts: list[_Part]) -> Parcel:
            return Parcel([view(part) for part in parts], device, [part.dtype for part in parts])

        channel.swap(
            [((peer,), parcel(parts)) for peer, parts in self._sends.items()],
            [(peer, parcel(parts)) for peer, parts in self._receives.items()],
            [(view(to), view(of)) for to, of in self._own],
        )


class _Schedule:
    def __init__(self, manifest: Manifest, team: Team, rank: int) -> None:
        self.team, self.settings = team, _settings.current
        topology = team.place(manifest.topology or self.settings.topology)
        placed = dataclasses.replace(manifest, topology=topology)
        plan = meshplan.transfer(placed, rank=rank)
        self.fingerprint, self.cost = plan.fingerprint, plan.cost
        # Names are no part of a plan, yet ranks that order them differently would swap weights.
        names = encode([(w.name, canonical_dtype(w.dtype)) for w in manifest.weights])
        digest = hashlib.blake2b(names.encode(), digest_size=6).hexdigest()
        self.request = f"transfer {len(manifest.weights)} tensors with names and dtypes #{digest}"
        self.channel = Channel(team.group, plan.fingerprint, self.settings.transport)
        self.needs = Needs(rank)
        self.rounds = [_Round(copies, manifest, self.needs, rank) for copies in plan.rounds]


def transfer(
    manifest: Manifest,
    source: StateDict | None = None,
    target: StateDict | None = None,
    *,
    device: torch.device | str | None = None,
    progress: Progress | None = None,
) -> TransferCost | None:
    """Copy a model from the ranks' `source` into their `target`. Every rank in it must call.

    Beyond the state dicts, a rank holds at most the manifest's `max_round_bytes` to send and as
    much to receive. If anything is amiss on any rank, all raise before a byte is written.

    Args:
        manifest: What goes where. The plan is made on its first use.
        source: This rank's tensors or DTensors by name, if it holds any.
        target: Those that it has to fill, in place.
        device: The device that data travels from and to; by default the accelerator, unless the
            default process group lacks a backend for it other than gloo, and then the CPU.
        progress: Called with the rounds done and the rounds in all.

    Returns:
        The plan's cost, or None on a rank that takes no part.
    """
    job, source, target = current_job(), source or {}, target or {}
    if job.rank not in manifest.ranks:
        return None
    device = job.travel_device(device, *source.values(), *target.values())
    team = job.team(manifest.ranks, device, ())
    with team.sharing_errors():
        schedule: _Schedule | None = job.schedules.get(manifest)
        if not schedule or (schedule.team, schedule.settings) != (team, _settings.current):
            schedule = job.schedules[manifest] = _Schedule(manifest, team, job.rank)
        buffers = schedule.needs.bind(source, target)
    team.compare(schedule.request, schedule.fingerprint)

    for done, each in enumerate(schedule.rounds, 1):
        each.run(buffers, schedule.channel, team.group.wire(device))
        if progress:
            progress(done, len(schedule.rounds))
    return schedule.cost
