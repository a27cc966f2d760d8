"""Operator inference on DTensors."""

from __future__ import annotations

from typing import Any

import torch.distributed as dist
from torch.distributed.tensor import DTensor

import meshplan
from meshplan.torch._placements import layout_of

# meshplan, like NumPy, reduces nothing for an empty list of dimensions. These reduce everything.
_EMPTY_MEANS_ALL = ("sum", "mean", "amax", "amin")


def infer(op: str, /, *tensors: DTensor, **args: Any) -> meshplan.Inference:
    """`meshplan.infer` for this rank, with the tensors' layouts and PyTorch's meaning of `args`."""
    if op in _EMPTY_MEANS_ALL and args.get("dim") in ([], ()):
        del args["dim"]
    operands = (meshplan.Operand(layout_of(t), t.shape, t.dtype) for t in tensors)
    return meshplan.infer(op, *operands, rank=dist.get_rank(), **args)
