"""The boxes of a transfer's messages as views of the buffers. A rank may have millions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch

from meshplan._layout import Shape
from meshplan._transfer import WeightCopy
from meshplan.torch._buffers import Buffers
from meshplan.torch._wire import Parcel, Views, box


class Boxes(NamedTuple):
    """Where a copy reads or writes: the same box of several weights."""

    in_targets: bool
    weights: tuple[int, ...]
    offset: Shape
    size: Shape

    @staticmethod
    def read(copy: WeightCopy) -> Boxes:
        return Boxes(copy.relay, copy.src_weights, copy.src_offset, copy.size)

    @staticmethod
    def written(copy: WeightCopy) -> Boxes:
        return Boxes(True, copy.weights, copy.dst_offset, copy.size)

    def views(self, buffers: Buffers) -> Views:
        held = buffers.targets if self.in_targets else buffers.sources
        index = box(self.offset, self.size)
        return [held[weight][index] for weight in self.weights]


@dataclass(slots=True)
class _Band:
    """Boxes that lie one below the other in the buffers, and evenly spaced in the message.

    A rank that relays what many FSDP ranks sent has tall bands, with one copy for each weight.
    """

    top: Boxes
    start: int  # in the message, and in bytes like the next two
    length: int
    spacing: int = 0
    height: int = 1

    def extend(self, boxes: Boxes, start: int) -> bool:
        """Add boxes of the same weights and size, if they fit."""
        offset, spacing = self.top.offset, self.spacing or start - self.start
        fits = (
            bool(offset)
            and boxes.offset == (offset[0] + self.height * boxes.size[0], *offset[1:])
            and start == self.start + self.height * spacing
        )
        if fits:
            self.spacing, self.height = spacing, self.height + 1
        return fits

    def views(self, buffers: Buffers) -> Views:
        if self.height == 1:
            return self.top.views(buffers)
        size = self.top.size
        whole = self.top._replace(size=(self.height * size[0], *size[1:]))
        return [view.view(self.height, *size) for view in whole.views(buffers)]

    def slots(self, message: torch.Tensor, dtype: torch.dtype) -> Views:
        room = message[self.start : self.start + (self.height - 1) * self.spacing + self.length]
        if self.height > 1:
            room = room.unfold(0, self.length, self.spacing)
        outer = room.shape[:-1]
        stack = room.view(dtype).view(*outer, len(self.top.weights), *self.top.size)
        return list(stack.unbind(len(outer)))


def _bands(listed: Iterable[Boxes], dtypes: Mapping[int, torch.dtype]) -> tuple[list[_Band], int]:
    """The bands of a message, and its bytes."""
    bands, start = [], 0
    latest: dict[tuple[bool, tuple[int, ...], Shape], _Band] = {}
    for boxes in listed:
        length = len(boxes.weights) * math.prod(boxes.size) * dtypes[boxes.weights[0]].itemsize
        kind = boxes.in_targets, boxes.weights, boxes.size
        band = latest.get(kind)
        if not (band and band.extend(boxes, start)):
            band = latest[kind] = _Band(boxes, start, length)
            bands.append(band)
        start += length
    return bands, start


def parcel_of(
    listed: Iterable[Boxes],
    buffers: Buffers,
    dtypes: Mapping[int, torch.dtype],
    device: torch.device,
) -> Parcel:
    """One side of a message. `dtypes` are what the weights travel as."""
    bands, length = _bands(listed, dtypes)
    if len(bands) == len(bands[0].top.weights) == 1:
        alone = bands[0].views(buffers)
        if alone[0].dtype == dtypes[bands[0].top.weights[0]]:
            return Parcel.of(alone, device)
    message, staged = torch.empty(length, dtype=torch.uint8, device=device), []
    for band in bands:
        kinds = [dtypes[weight] for weight in band.top.weights]
        views, slots = band.views(buffers), band.slots(message, kinds[0])
        if kinds.count(kinds[0]) == len(kinds):
            staged.append((views, slots))
        else:  # a plan knows only the size of an element
            staged += [([v], [s.view(k)]) for v, s, k in zip(views, slots, kinds, strict=True)]
    return Parcel(message, staged)
