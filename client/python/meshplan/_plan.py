"""Redistribution plans."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from meshplan._client import Json, ask, remembered
from meshplan._layout import Layout, Shape
from meshplan._mesh import meshes_to_json
from meshplan._topology import Topology, topology_to_json

Profile = Literal["any", "collective", "classic"]

_GROUPS_SHOWN = 4


class Cost(NamedTuple):
    """The first three count elements, except in totals over several tensors, where they are bytes.

    The last three need a topology.
    """

    traffic: int
    floor: int
    peak: int
    rounds: int
    intra_node_bytes: int = 0
    inter_node_bytes: int = 0
    time_ns: int = 0

    def __repr__(self) -> str:
        shown = list(self._asdict().items())[: None if self.time_ns else 4]
        return f"Cost({', '.join(f'{name}={value}' for name, value in shown)})"


class Cut(NamedTuple):
    """Sees dimension `dim` as `blocks` equal blocks, and chunks each into `parts`."""

    dim: int
    parts: int
    blocks: int = 1


class BoxCopy(NamedTuple):
    """A box that goes from rank `src` to rank `dst`, in the coordinates of their buffers."""

    src: int
    dst: int
    src_offset: Shape
    dst_offset: Shape
    size: Shape


class Pieces(NamedTuple):
    """The pieces of the asking rank's buffer that go to, or come from, members of its group.

    With the buffer reshaped to `shape`, each is one box. An exchange's boxes are its transfers.
    """

    members: Sequence[int]
    elements: Sequence[int]
    shape: Shape
    offsets: Sequence[Shape]
    sizes: Sequence[Shape]


class Step(NamedTuple):
    """The fields from `in_shape` on are filled only in the plan of one rank."""

    op: str
    groups: tuple[tuple[int, ...], ...]
    split: tuple[Cut, ...]
    concat: tuple[Cut, ...]
    reduce: str
    pairs: tuple[tuple[int, ...], ...]
    transfers: Sequence[BoxCopy]
    shapes: Mapping[int, Shape]
    in_shape: Shape
    out_shape: Shape
    send: Pieces | None
    receive: Pieces | None

    @property
    def group(self) -> tuple[int, ...]:
        """The asking rank's ordered group; empty if it has none and keeps its buffer."""
        return self.groups[0] if self.groups else ()

    def __repr__(self) -> str:
        words = [self.op, self.reduce]
        for name, cuts in (("split", self.split), ("concat", self.concat)):
            words += [
                f"{name} dim {dim} by {parts}" + (f" in {blocks} blocks" if blocks > 1 else "")
                for dim, parts, blocks in cuts
            ]
        if self.transfers:
            words.append(f"of {len(self.transfers)} boxes")
        lists = self.pairs or self.groups
        words.append("between" if self.pairs else "in")
        words += [str(list(ranks)) for ranks in lists[:_GROUPS_SHOWN]] or ["other ranks"]
        if len(lists) > _GROUPS_SHOWN:
            words.append(f"and {len(lists) - _GROUPS_SHOWN} more")
        return " ".join(filter(None, words))


class Plan(NamedTuple):
    """`fingerprint` and `cost` are those of the whole plan, whichever rank asks."""

    fingerprint: str
    cost: Cost
    steps: tuple[Step, ...]
    src_shape: Shape  # the asking rank's tiles
    dst_shape: Shape
    item_bytes: int  # of each element that `cost` counts

    def __repr__(self) -> str:
        lines = [f"Plan {self.fingerprint[:12]}: {self.cost}"]
        return "\n".join(lines + [f"  {n}. {step}" for n, step in enumerate(self.steps, 1)])


def options_to_json(
    steps: Profile, all_to_all: bool, sorted_groups: bool, topology: Topology | None
) -> Json:
    return {
        "steps": steps,
        "all_to_all": all_to_all,
        "sorted_groups": sorted_groups,
        "topology": topology_to_json(topology),
    }


class PlanRequest(NamedTuple):
    """The arguments of `plan`, for `warm`."""

    src: Layout
    dst: Layout
    shape: Sequence[int] | None = None
    dtype: object = None
    steps: Profile = "any"
    all_to_all: bool = True
    sorted_groups: bool = False
    topology: Topology | None = None


def plan_request_to_json(
    src: Layout, dst: Layout, shape: object, dtype: object, *options: Any
) -> Json:
    """Takes the fields of a PlanRequest."""
    if not (isinstance(src, Layout) and isinstance(dst, Layout)):
        raise TypeError(f"expected two Layouts, got {src!r} and {dst!r}")
    return {
        "from": src._text,
        "to": dst._text,
        "shape": shape,
        "dtype": dtype,
        **meshes_to_json(src._mesh, dst._mesh),
        **options_to_json(*options),
    }


def _plan(rank: int | None, *fields: Any) -> Plan:
    request = plan_request_to_json(*fields)
    request["rank"] = rank
    found: Plan = ask(request)
    return found


_remembered_plan = remembered(_plan)


def plan(
    src: Layout,
    dst: Layout,
    shape: Sequence[int] | None = None,
    *,
    rank: int | None = None,
    dtype: object = None,
    steps: Profile = "any",
    all_to_all: bool = True,
    sorted_groups: bool = False,
    topology: Topology | None = None,
) -> Plan:
    """The cheapest way to move a tensor from `src` to `dst`, which may lie on another mesh.

    Args:
        src: The layout that the tensor has.
        dst: The layout that it should get.
        shape: Its shape. With -1 for an extent, or no shape, the plan holds for all that divide.
        rank: The rank to answer for, ready to run; by default all ranks.
        dtype: A name, or a dtype of PyTorch's or NumPy's. It matters with a topology.
        steps: The steps that the plan may use.
        all_to_all: Whether it may use that step.
        sorted_groups: Whether groups must be in ascending order of rank.
        topology: With one, the plan takes the least time in place of the least traffic.
    """
    extents = None if shape is None else tuple(shape)
    look_up = _remembered_plan
    if rank is None:
        look_up = _plan  # the plan of all ranks can be large, and no worker asks for it in a loop
    elif type(rank) is not int:
        rank = operator.index(rank)  # a tensor's value may change
    return look_up(rank, src, dst, extents, dtype, steps, all_to_all, sorted_groups, topology)
