"""What this process remembers for as long as its default process group lives."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from meshplan.torch._groups import Group, Groups
from meshplan.torch._team import Team

T = TypeVar("T")

PREPARED_LIMIT = 4096


class Job:
    def __init__(self, default: dist.ProcessGroup) -> None:
        self.default = default
        self.rank = default.rank()
        self.groups = Groups(default)
        self._teams: dict[Group, Team] = {}
        self._prepared: OrderedDict[Hashable, Any] = OrderedDict()

    def team(
        self, ranks: Iterable[int], device: torch.device, offered: Iterable[dist.ProcessGroup]
    ) -> Team:
        group = self.groups.of(ranks, device.type, offered)
        if group not in self._teams:
            self._teams[group] = Team(group, device)
        return self._teams[group]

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


_job: Job | None = None


def current_job() -> Job:
    global _job
    default = dist.group.WORLD
    if default is None:
        raise RuntimeError("call torch.distributed.init_process_group before meshplan.torch")
    if _job is None or _job.default is not default:
        _job = Job(default)
    return _job
