"""Process groups: the caller's own where one fits, and otherwise made by their members alone."""

from __future__ import annotations

import hashlib
from collections.abc import Container, Iterable, Sequence

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

_Key = tuple[frozenset[int], str]  # the members, and a type of device


def backends_of(process_group: dist.ProcessGroup) -> dict[str, str]:
    """The backend's name for each type of device."""
    return dict(entry.split(":") for entry in dist.get_backend_config(process_group).split(","))


def _is_fake(process_group: dist.ProcessGroup) -> bool:
    """Trainers give this backend, which moves nothing, to meshes that they only index by."""
    return "fake" in backends_of(process_group).values()


class Group:
    """A process group. Its order is the backend's, which need not be that of any step."""

    def __init__(self, process_group: dist.ProcessGroup, device_type: str) -> None:
        self.process_group = process_group
        self.backend = backends_of(process_group)[device_type]
        self.ranks = tuple(dist.get_process_group_ranks(process_group))
        self.place = {rank: place for place, rank in enumerate(self.ranks)}

    def wire(self, device: torch.device) -> torch.device:
        """Where the bytes of a tensor on `device` must lie to be sent to one peer."""
        return torch.device("cpu") if self.backend == "gloo" else device


class Groups:
    """The group for each set of ranks, chosen when its members first need it and then kept.

    All members reach that moment in the same call, with the same offer, so they choose alike.
    """

    def __init__(self, default: dist.ProcessGroup) -> None:
        self._default = default
        self._chosen: dict[_Key, Group] = {}
        self._none_at_hand: set[_Key] = set()

    def of(
        self, ranks: Iterable[int], device_type: str, offered: Iterable[dist.ProcessGroup]
    ) -> Group:
        key = frozenset(ranks), device_type
        if key not in self._chosen:
            group = self._fitting(key, offered) or self._create(sorted(key[0]), device_type)
            self._chosen[key] = Group(group, device_type)
        return self._chosen[key]

    def at_hand(
        self, ranks: Iterable[int], device_type: str, offered: Sequence[dist.ProcessGroup]
    ) -> Group | None:
        """None if it would have to be made. That verdict stands: one rank alone may ask again."""
        key = frozenset(ranks), device_type
        if key in self._none_at_hand or not (key in self._chosen or self._fitting(key, offered)):
            self._none_at_hand.add(key)
            return None
        return self.of(*key, offered)

    def forget(self, destroyed: Container[dist.ProcessGroup]) -> None:
        self._chosen = {k: g for k, g in self._chosen.items() if g.process_group not in destroyed}

    def _fitting(self, key: _Key, offered: Iterable[dist.ProcessGroup]) -> dist.ProcessGroup | None:
        members, device_type = key
        fitting = (
            group
            for group in (*offered, self._default)
            if device_type in backends_of(group)
            and _is_fake(group) == _is_fake(self._default)
            and members == frozenset(dist.get_process_group_ranks(group))
        )
        return next(fitting, None)

    def _create(self, ranks: list[int], device_type: str) -> dist.ProcessGroup:
        """Meet under a name made of the ranks.

        `new_group` names groups by a counter that every rank of the job must advance in step. That
        cannot hold when a sub-mesh moves a tensor alone, and a slip connects the wrong ranks.
        """
        default = self._default
        if ranks[-1] >= default.size():
            raise ValueError(f"ranks: {ranks[-1]} is not among the job's {default.size()} ranks")
        backend = backends_of(default).get(device_type)
        backend = backend or dist.Backend.default_device_backend_map[device_type]
        name = "meshplan-" + hashlib.sha256(repr((device_type, ranks)).encode()).hexdigest()[:32]
        options = default._get_backend(default._device_types[0]).options
        # With a bound device the group would be split off the default one, which takes all ranks.
        bound_device, default.bound_device_id = default.bound_device_id, None
        try:
            group, _ = c10d._new_process_group_helper(
                len(ranks),
                ranks.index(default.rank()),
                ranks,
                dist.Backend(backend),
                c10d._get_default_store(),
                c10d.GroupName(name),
                timeout=options._timeout,
                group_desc="meshplan",
            )
        finally:
            default.bound_device_id = bound_device
        assert isinstance(group, dist.ProcessGroup)
        c10d._world.pg_group_ranks[group] = {rank: place for place, rank in enumerate(ranks)}
        return group
