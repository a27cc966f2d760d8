"""Every step as one batch of sends and receives, which needs no process group of its own."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

import torch

from meshplan._plan import Pieces, Step
from meshplan.torch._reductions import combine_with_own
from meshplan.torch._wire import Box, Channel, Parcel, box

Run = Callable[[torch.Tensor], torch.Tensor]
Bounds = tuple[tuple[int, ...], tuple[int, ...]]  # offset and size
Parts = Sequence[tuple[int, Bounds]]  # each with the peer's rank


def parts_of(pieces: Pieces, group: Sequence[int]) -> Parts:
    peers = (group[member] for member in pieces.members)
    return list(zip(peers, zip(pieces.offsets, pieces.sizes, strict=True), strict=True))


def _whole(shape: tuple[int, ...], peers: Iterable[int]) -> Parts:
    return [(peer, ((0,) * len(shape), shape)) for peer in peers]


def _rows(shape: tuple[int, ...], peers: Sequence[int]) -> Parts:
    """One row of a stack for each peer."""
    return [(peer, ((row,) + (0,) * len(shape), (1, *shape))) for row, peer in enumerate(peers)]


class Route:
    """Which boxes of one buffer go to which peer, and where theirs land in another."""

    def __init__(self, channel: Channel, rank: int, outgoing: Parts, incoming: Parts) -> None:
        self._channel = channel
        sends, receives = self._by_peer(outgoing), self._by_peer(incoming)
        own = zip(receives.pop(rank, ()), sends.pop(rank, ()), strict=True)
        self._copies = [(box(*target), box(*source)) for target, source in own]
        self._receives = [(peer, [box(*b) for b in bounds]) for peer, bounds in receives.items()]
        # Peers that want the same boxes share a parcel. Each rank starts with its successor, so
        # that no peer is everyone's first.
        wanting: dict[tuple[Bounds, ...], list[int]] = defaultdict(list)
        for peer in sorted(sends, key=lambda peer: (peer < rank, peer)):
            wanting[tuple(sends[peer])].append(peer)
        self._sends = [(peers, [box(*b) for b in bounds]) for bounds, peers in wanting.items()]

    @staticmethod
    def _by_peer(parts: Parts) -> dict[int, list[Bounds]]:
        by_peer = defaultdict(list)
        for peer, bounds in parts:
            if all(bounds[1]):
                by_peer[peer].append(bounds)
        return by_peer

    def __call__(self, source: torch.Tensor, target: torch.Tensor) -> None:
        device = self._channel.group.wire(target.device)

        def parcel(buffer: torch.Tensor, boxes: list[Box]) -> Parcel:
            return Parcel.of([buffer[each] for each in boxes], device)

        copies = [_alike(target[to], source[of]) for to, of in self._copies]
        self._channel.swap(
            [(peers, parcel(source, boxes)) for peers, boxes in self._sends],
            [(peer, parcel(target, boxes)) for peer, boxes in self._receives],
            copies,
        )


def _alike(target: torch.Tensor, source: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The two ends of a copy in one shape. The target has to stay a view."""
    if target.is_contiguous():
        return target.view(source.shape), source
    return target, source.reshape(target.shape)


class Pairwise:
    """Prepares the steps of one plan for one rank."""

    def __init__(self, channel: Channel, rank: int) -> None:
        self._channel, self._rank = channel, rank

    def _route(self, outgoing: Parts, incoming: Parts) -> Route:
        return Route(self._channel, self._rank, outgoing, incoming)

    def prepare(self, step: Step) -> Run:
        if step.op == "all_reduce":
            return self._all_reduce(step)
        if step.op == "reduce_scatter":
            return self._reduce_scatter(step)
        source_shape = step.send.shape if step.send and step.split else step.in_shape
        target_shape = step.receive.shape if step.receive and step.concat else step.out_shape
        route = self._route(*self._parts(step))

        def run(tile: torch.Tensor) -> torch.Tensor:
            result = tile.new_empty(step.out_shape)
            route(tile.reshape(source_shape), result.view(target_shape))
            return result

        return run

    def _parts(self, step: Step) -> tuple[Parts, Parts]:
        rank = self._rank
        if step.op == "exchange":
            return (
                [(t.dst, (t.src_offset, t.size)) for t in step.transfers if t.src == rank],
                [(t.src, (t.dst_offset, t.size)) for t in step.transfers if t.dst == rank],
            )
        if step.op == "permute":
            sender = next((src for src, dst in step.pairs if dst == rank), rank)
            takers = {dst for src, dst in step.pairs if src == rank}
            takers |= {rank} if sender == rank else set()
            return _whole(step.in_shape, takers), _whole(step.out_shape, [sender])
        assert step.receive
        incoming = parts_of(step.receive, step.group)
        if step.send:
            return parts_of(step.send, step.group), incoming
        return _whole(step.in_shape, step.group), incoming

    def _to_others(self, outgoing: Parts, incoming: Parts) -> Route:
        """This rank's own term is reduced from where it lies."""
        outgoing, incoming = (
            [p for p in parts if p[0] != self._rank] for parts in (outgoing, incoming)
        )
        return self._route(outgoing, incoming)

    def _reduce_scatter(self, step: Step) -> Run:
        assert step.send
        shape, pieces = step.send.shape, parts_of(step.send, step.group)
        route = self._to_others(pieces, _rows(step.out_shape, step.group))
        row, own = step.group.index(self._rank), dict(pieces).get(self._rank)

        def run(tile: torch.Tensor) -> torch.Tensor:
            seen, result = tile.reshape(shape), tile.new_empty(step.out_shape)
            terms = tile.new_empty((len(step.group), *step.out_shape))
            route(seen, terms)
            if own and result.numel():
                combine_with_own(terms, row, seen[box(*own)], step.reduce, result)
            return result

        return run

    def _all_reduce(self, step: Step) -> Run:
        """Each member reduces one slice and shares it, so that all end with the same bits.

        The result has a row for each member's slice. The others' terms first land in their rows.
        """
        count, members = math.prod(step.in_shape), len(step.group)
        width, row = -(-count // members), step.group.index(self._rank)
        sizes = [max(0, min(width, count - member * width)) for member in range(members)]
        slices = [(p, ((m * width,), (sizes[m],))) for m, p in enumerate(step.group)]
        _, own = slices[row]
        scatter = self._to_others(slices, [(p, (start, own[1])) for p, (start, _) in slices])
        share = self._to_others([(peer, own) for peer in step.group], slices)

        def run(tile: torch.Tensor) -> torch.Tensor:
            flat, room = tile.reshape(count), tile.new_empty(members * width)
            scatter(flat, room)
            if sizes[row]:
                terms = room.view(members, width)[:, : sizes[row]]
                combine_with_own(terms, row, flat[box(*own)], step.reduce, terms[row])
            share(room, room)
            return room.resize_(step.out_shape)

        return run
