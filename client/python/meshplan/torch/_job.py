"""What this process remembers for as long as its default process group lives."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from meshplan._client import forget_remembered
from meshplan._manifest import Manifest
from meshplan.torch._groups import Group, Groups, backends_of
from meshplan.torch._team import Team

T = TypeVar("T")

PREPARED_LIMIT = 4096


class Job:
    def __init__(self, default: dist.ProcessGroup) -> None:
        self.default = default
        self.rank = default.rank()
        self.groups = Groups(default)
        self.schedules: weakref.WeakKeyDictionary[Manifest, Any] = weakref.WeakKeyDictionary()
        self._process_groups: set[dist.ProcessGroup] = set()
        self._teams: dict[Group, Team] = {}
        self._prepared: OrderedDict[Hashable, Any] = OrderedDict()

    def team(
        self, ranks: Iterable[int], device: torch.device, offered: Iterable[dist.ProcessGroup]
    ) -> Team:
        group = self.groups.of(ranks, device.type, offered)
        if group not in self._teams:
            self._teams[group] = Team(group, device)
        return self._teams[group]

    def travel_device(self, given: torch.device | str | None, *held: object) -> torch.device:
        """Its type must not depend on the state dicts `held`, or ranks would wait in two groups."""
        if given is not None:
            return torch.device(given)
        accelerator = torch.accelerator.current_accelerator(check_available=True)
        if accelerator is None or backends_of(self.default).get(accelerator.type, "gloo") == "gloo":
            return torch.device("cpu")
        values = (value for each in held if isinstance(each, Mapping) for value in each.values())
        devices = (value.device for value in values if isinstance(value, torch.Tensor))
        return next((device for device in devices if device.type == accelerator.type), accelerator)

    def prepared(self, key: Hashable, prepare: Callable[[], T]) -> T:
        """Ranks evict at different times, so `prepare` must not communicate a second time."""
        found: T | None = self._prepared.get(key)
        if found is not None:
            self._prepared.move_to_end(key)
            return found
        found = self._prepared[key] = prepare()
        if len(self._prepared) > PREPARED_LIMIT:
            self._prepared.popitem(last=False)
        return found

    def forget_destroyed_groups(self) -> None:
        """A new mesh equals an old one of the same ranks, whose groups may be gone."""
        alive = c10d._world.pg_map.keys()
        if alive == self._process_groups:
            return
        if destroyed := self._process_groups - alive:
            self.groups.forget(destroyed)
            self._teams = {g: t for g, t in self._teams.items() if g.process_group not in destroyed}
            self._prepared.clear()
        self._process_groups = set(alive)


class _Lease(list[dist.ProcessGroup]):
    """An empty entry in one of PyTorch's tables, which destroy_process_group clears."""


_job: Job | None = None


def _end_job() -> None:
    """A group kept alive keeps its store, whose old addresses would hang the next init."""
    global _job
    _job = None
    forget_remembered()


def current_job() -> Job:
    global _job
    default = dist.group.WORLD
    if default is None:
        raise RuntimeError("call torch.distributed.init_process_group before meshplan.torch")
    if _job is None:
        lease = c10d._world.tags_to_pg["meshplan"] = _Lease()
        weakref.finalize(lease, _end_job)
        _job = Job(default)
    _job.forget_destroyed_groups()
    return _job
