"""Whole-model transfers between state dicts."""

from __future__ import annotations

import dataclasses
import hashlib
import json
from collections.abc import Iterable

import torch

import meshplan
from meshplan._client import Progress
from meshplan._manifest import Manifest
from meshplan._transfer import Round, TransferCost, WeightCopy
from meshplan.torch import _settings
from meshplan.torch._boxes import Boxes, parcel_of
from meshplan.torch._buffers import Buffers, Needs, StateDict, canonical_dtype, state_dicts
from meshplan.torch._job import current_job
from meshplan.torch._team import Team
from meshplan.torch._wire import Channel, Parcel


class _Schedule:
    """One rank's part of a manifest. It holds nothing for each box: there may be millions."""

    def __init__(self, manifest: Manifest, team: Team, rank: int) -> None:
        self.team, self.settings, self._rank = team, _settings.current, rank
        topology = team.place(manifest.topology or self.settings.topology)
        self.plan = meshplan.transfer(dataclasses.replace(manifest, topology=topology), rank=rank)
        # Names are no part of a plan, yet ranks that order them differently would swap weights.
        names = json.dumps([f"{w.name} {canonical_dtype(w.dtype)}" for w in manifest.weights])
        digest = hashlib.blake2b(names.encode(), digest_size=6).hexdigest()
        self.request = f"transfer {len(manifest.weights)} tensors with names and dtypes #{digest}"
        self.needs = Needs(manifest, self.plan.rounds, rank)
        self._channel = Channel(team.group, self.plan.fingerprint, self.settings.transport)

    @torch.inference_mode()  # in which alone an engine's inference tensors can be written
    def run(self, messages: Round, buffers: Buffers, device: torch.device) -> None:
        def parcel(listed: Iterable[Boxes]) -> Parcel:
            return parcel_of(listed, buffers, self.needs.dtypes, device)

        receives = []
        own: list[tuple[torch.Tensor, torch.Tensor]] = []
        # Peers that get the same boxes share a parcel.
        sends: dict[tuple[WeightCopy, ...], tuple[list[int], Parcel]] = {}
        for src, dst, _, copies in messages:
            if src == dst:
                for copy in copies:
                    written, read = Boxes.written(copy), Boxes.read(copy)
                    own += zip(written.views(buffers), read.views(buffers), strict=True)
            elif dst == self._rank:
                receives.append((src, parcel(map(Boxes.written, copies))))
            elif alike := sends.get(copies):
                alike[0].append(dst)
            else:
                sends[copies] = [dst], parcel(map(Boxes.read, copies))
        self._channel.swap(list(sends.values()), receives, own)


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
    if not isinstance(manifest, Manifest):
        raise TypeError(
            f"expected a Manifest, as from describe or Manifest.load; got {manifest!r:.60}"
        )
    job = current_job()
    if job.rank not in manifest.ranks:
        return None
    device = job.travel_device(device, source, target)
    team = job.team(manifest.ranks, device, ())
    with team.sharing_errors():
        schedule: _Schedule | None = job.schedules.get(manifest)
        if not schedule or (schedule.team, schedule.settings) != (team, _settings.current):
            schedule = job.schedules[manifest] = _Schedule(manifest, team, job.rank)
        buffers = schedule.needs.bind(state_dicts(source, target))
    plan = schedule.plan
    team.compare(schedule.request, plan.fingerprint)

    for done, messages in enumerate(plan.rounds, 1):
        schedule.run(messages, buffers, team.group.wire(device))
        if progress:
            progress(done, len(plan.rounds))
    return plan.cost
