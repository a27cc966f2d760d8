"""Moving views of tensors between ranks as bytes, so that every dtype travels on every backend."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
import torch.distributed as dist

from meshplan.torch._groups import Group
from meshplan.torch._settings import Transport

Box = tuple[slice, ...]
Views = list[torch.Tensor]

# An accelerator's kernel for many copies at once does not take every dtype.
_COPIED_IN_BATCHES = (torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn)


def box(offset: Sequence[int], size: Sequence[int]) -> Box:
    return tuple(slice(start, start + n) for start, n in zip(offset, size, strict=True))


def _run_of(views: Views) -> torch.Tensor | None:
    """The views as one flat tensor, if they lie end to end in one storage."""
    first = views[0]
    end, count = first.data_ptr(), 0
    for view in views:
        if view.data_ptr() != end or not view.is_contiguous():
            return None
        end += view.nbytes
        count += view.numel()
    storage = first.untyped_storage()
    if end > storage.data_ptr() + storage.nbytes():
        return None
    return first.as_strided((count,), (1,))


def _copy_all(targets: Views, sources: Views) -> None:
    if len(targets) > 1 and targets[0].dtype in _COPIED_IN_BATCHES:
        torch._foreach_copy_(targets, sources)
    else:
        for target, source in zip(targets, sources, strict=True):
            target.copy_(source)


class Parcel(NamedTuple):
    """Views that travel as one run of bytes."""

    bytes: torch.Tensor
    # Views with their slots in the bytes, which in each entry have one dtype.
    staged: Sequence[tuple[Views, Views]] = ()

    @staticmethod
    def of(views: Views, device: torch.device) -> Parcel:
        """The views, of one dtype, are staged unless they already are such a run."""
        if not views:
            return Parcel(torch.empty(0, dtype=torch.uint8, device=device))
        run = _run_of(views) if views[0].device == device else None
        if run is not None:
            return Parcel(run.view(torch.uint8))
        counts = [view.numel() for view in views]
        room = torch.empty(sum(counts), dtype=views[0].dtype, device=device)
        slots = list(map(torch.Tensor.view_as, room.split_with_sizes(counts), views))
        return Parcel(room.view(torch.uint8), [(views, slots)])

    def pack(self) -> torch.Tensor:
        for views, slots in self.staged:
            _copy_all(slots, views)
        return self.bytes

    def unpack(self) -> None:
        for views, slots in self.staged:
            _copy_all(views, slots)


Sends = Sequence[tuple[Sequence[int], Parcel]]
Receives = Sequence[tuple[int, Parcel]]


class Channel:
    """Carries one plan's messages between pairs of ranks."""

    def __init__(self, group: Group, fingerprint: str, transport: Transport) -> None:
        self.group = group
        self._batched = transport == "collectives" or group.backend != "gloo"
        # Keeps the messages apart from the caller's own, and from those of any other plan.
        self._tag = int(fingerprint[:7], 16) | 1 << 28

    def swap(
        self,
        sends: Sends,
        receives: Receives,
        copies: Iterable[tuple[torch.Tensor, torch.Tensor]],
    ) -> None:
        """Send each parcel to its peers and receive the others, copying (to, from) meanwhile."""
        works = (self._post_batch if self._batched else self._post_each)(sends, receives)
        for target, source in copies:
            target.copy_(source)
        for work in works:
            work.wait()
        for _, parcel in receives:
            parcel.unpack()

    def _post_each(self, sends: Sends, receives: Receives) -> list[dist.Work]:
        """Each parcel leaves while the next is packed."""
        group, place, tag = self.group.process_group, self.group.place, self._tag
        works = [group.recv([parcel.bytes], place[peer], tag) for peer, parcel in receives]
        for peers, parcel in sends:
            packed = [parcel.pack()]
            works += [group.send(packed, place[peer], tag) for peer in peers]
        return works

    def _post_batch(self, sends: Sends, receives: Receives) -> list[dist.Work]:
        group, tag = self.group.process_group, self._tag
        ops = [dist.P2POp(dist.irecv, parcel.bytes, peer, group, tag) for peer, parcel in receives]
        for peers, parcel in sends:
            packed = parcel.pack()
            ops += [dist.P2POp(dist.isend, packed, peer, group, tag) for peer in peers]
        return dist.batch_isend_irecv(ops) if ops else []
