"""Moving views of tensors between ranks as bytes, so that every dtype travels on every backend."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

import torch
import torch.distributed as dist

from meshplan.torch._groups import Group
from meshplan.torch._settings import Transport

Box = tuple[slice, ...]


def box(offset: Sequence[int], size: Sequence[int]) -> Box:
    return tuple(slice(start, start + n) for start, n in zip(offset, size, strict=True))


def _run_of(views: Sequence[torch.Tensor]) -> torch.Tensor | None:
    """The views as one flat tensor, if they lie end to end in one storage."""
    first = views[0]
    end, count = first.data_ptr(), 0
    for view in views:
        if view.data_ptr() != end or view.dtype != first.dtype or not view.is_contiguous():
            return None
        end += view.nbytes
        count += view.numel()
    storage = first.untyped_storage()
    if end > storage.data_ptr() + storage.nbytes():
        return None
    return first.as_strided((count,), (1,))


class Parcel:
    """Views that travel as one run of bytes. They are staged unless they already are such a run."""

    def __init__(
        self,
        views: Sequence[torch.Tensor],
        device: torch.device,
        dtypes: Sequence[torch.dtype] | None = None,
    ) -> None:
        """`dtypes` are what the views travel as, widest first so that each lies aligned."""
        own = [view.dtype for view in views]
        dtypes = own if dtypes is None else list(dtypes)
        self._staged: list[tuple[torch.Tensor, torch.Tensor]] = []
        run = _run_of(views) if views and views[0].device == device and dtypes == own else None
        if run is not None:
            self.bytes = run.view(torch.uint8)
            return
        # A model's layers give long runs of equal boxes, whose slots are made together.
        kinds = zip([view.shape for view in views], dtypes, strict=True)
        runs = [((len(list(alike)), *shape), dtype) for (shape, dtype), alike in groupby(kinds)]
        sizes = [math.prod(shape) * dtype.itemsize for shape, dtype in runs]
        self.bytes = torch.empty(sum(sizes), dtype=torch.uint8, device=device)
        slots: list[torch.Tensor] = []
        for room, (shape, dtype) in zip(self.bytes.split_with_sizes(sizes), runs, strict=True):
            slots += room.view(dtype).view(shape).unbind()
        self._staged = list(zip(views, slots, strict=True))

    def pack(self) -> torch.Tensor:
        for view, slot in self._staged:
            slot.copy_(view)
        return self.bytes

    def unpack(self) -> None:
        for view, slot in self._staged:
            view.copy_(slot)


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
