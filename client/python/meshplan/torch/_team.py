"""The ranks that take part in a request: where they run, and whether they agree."""

from __future__ import annotations

import hashlib
import os
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
import torch.distributed as dist

from meshplan._errors import DisagreementError
from meshplan._topology import Topology
from meshplan.torch._groups import Group

_FAILED = -1  # in place of a mark


def _digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()


def _mark(text: str) -> int:
    return int.from_bytes(_digest(text)[:7], "big")


def _as_topology(node_of: dict[int, int]) -> Topology:
    size = max(Counter(node_of.values()).values())
    first = min(node_of) // size
    if all(node == rank // size - first for rank, node in node_of.items()):
        return Topology(ranks_per_node=size)
    return Topology(nodes=tuple(node_of.get(rank, 0) for rank in range(max(node_of) + 1)))


class Team:
    """Making one is a collective call."""

    def __init__(self, group: Group, device: torch.device) -> None:
        self.group = group
        self.device = group.wire(device)
        self._rank = dist.get_rank()
        # Never evicted: a rank that forgot a request would enter the handshake alone.
        self._agreed: dict[bytes, str] = {}
        self.node_of = self._find_nodes()
        self.node_count = len(set(self.node_of.values()))
        self._nodes = _as_topology(self.node_of)

    def _find_nodes(self) -> dict[int, int]:
        """Nodes may differ in size, so no rank can tell the others' from its own environment."""
        name = f"{socket.gethostname()} {os.environ.get('GROUP_RANK')}"
        names = self.gather(_mark(name))
        numbers: dict[int, int] = {}
        by_rank = sorted(zip(self.group.ranks, names, strict=True))
        return {rank: numbers.setdefault(name, len(numbers)) for rank, name in by_rank}

    def place(self, topology: Topology | None) -> Topology | None:
        """`topology` with the ranks on their nodes, unless it says so itself."""
        if topology is None or topology.ranks_per_node or topology.nodes:
            return topology
        return replace(topology, ranks_per_node=self._nodes.ranks_per_node, nodes=self._nodes.nodes)

    @contextmanager
    def sharing_errors(self, request: str | None = None) -> Iterator[None]:
        """Let an error in preparing a new request fail the other ranks' handshake too."""
        try:
            yield
        except Exception:
            if request is None or _digest(request) not in self._agreed:
                # Not waited for: if the others never come, this rank's error must still show.
                self._post(_FAILED)
            raise

    def agree(self, request: str, fingerprint: str, *, again: bool = False) -> None:
        """Raise on every rank unless all have this request and plan. Collective the first time."""
        key = _digest(request)
        if self._agreed.get(key, fingerprint) != fingerprint:
            raise DisagreementError(f"the plan to {request} has changed since the ranks agreed")
        if again or key not in self._agreed:
            self.compare(request, fingerprint)
            self._agreed[key] = fingerprint

    def compare(self, request: str, fingerprint: str) -> None:
        """The handshake itself. Collective."""
        own = _mark(request + fingerprint)
        asked = f"Rank {self._rank} was asked to {request} (plan {fingerprint})"
        try:
            marks = self.gather(own)
        except RuntimeError as error:
            raise DisagreementError(
                "not every rank came to compare a new request. One may have ended, or be repeating "
                f'an earlier request, which configure(check="always") would show at once. {asked}'
            ) from error
        if marks.count(own) == len(marks):
            return
        if _FAILED in marks:
            failed = self.group.ranks[marks.index(_FAILED)]
            raise DisagreementError(
                f"rank {failed} failed to prepare its part; see its error. {asked}"
            )
        odd = next(place for place, mark in enumerate(marks) if mark != marks[0])
        pair = f"ranks {self.group.ranks[0]} and {self.group.ranks[odd]}"
        raise DisagreementError(f"{pair} have different requests or plans. {asked}")

    def gather(self, number: int) -> list[int]:
        """Each rank's number, in the group's order. Collective."""
        numbers, work = self._post(number)
        work.wait()
        return numbers.tolist()

    def texts(self, mine: str) -> list[str]:
        """The ranks' texts that are not empty. Collective. Few ranks tend to have a long one."""
        own, texts = mine.encode(), []
        for rank, size in zip(self.group.ranks, self.gather(len(own)), strict=True):
            if size:
                text = bytearray(own if rank == self._rank else size)
                at_home = torch.frombuffer(text, dtype=torch.uint8)
                on_device = at_home.to(self.device)
                dist.broadcast(on_device, rank, self.group.process_group)
                at_home.copy_(on_device)
                texts.append(text.decode())
        return texts

    def all(self, holds: bool) -> bool:
        """Whether something holds on every rank. Collective."""
        verdict = torch.tensor([int(holds)], device=self.device)
        dist.all_reduce(verdict, dist.ReduceOp.MIN, group=self.group.process_group)
        return bool(verdict.item())

    def _post(self, number: int) -> tuple[torch.Tensor, dist.Work]:
        """An all-gather, since on gloo no step is one by default, and none can be taken for it."""
        numbers = torch.empty(len(self.group.ranks), dtype=torch.int64, device=self.device)
        own = numbers.new_tensor([number])
        work = dist.all_gather_single(numbers, own, self.group.process_group, async_op=True)
        assert work is not None
        return numbers, work
