"""The network that a plan is made for."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from meshplan import _native
from meshplan._client import Json, remembered
from meshplan._ids import indexed, packed


class Link(NamedTuple):
    """One rank's link, in each direction. A figure left at 0 comes from the preset."""

    bytes_per_us: int = 0
    latency_ns: int = 0


_PRESET_LINK = Link()


@dataclass(frozen=True, repr=False)
class Topology:
    """Give `ranks_per_node`, or else `nodes`: the node of each rank, by rank number."""

    ranks_per_node: int | None = None
    nodes: Sequence[int] | None = None
    preset: str | None = None
    intra: Link = _PRESET_LINK
    inter: Link = _PRESET_LINK
    base_latency_ns: int = 0

    def __post_init__(self) -> None:
        if self.nodes is not None:
            object.__setattr__(self, "nodes", tuple(packed("nodes", self.nodes)))
        for link in ("intra", "inter"):
            object.__setattr__(self, link, Link(*getattr(self, link)))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Topology:
        """Read what `meshplan calibrate` prints."""
        with Path(path).open("rb") as file:
            return _native.read_topology(file.fileno(), os.fsencode(path))

    @cached_property
    def _hash(self) -> int:
        # Of numbers alone, so that it still holds after pickling.
        return hash((self.ranks_per_node or 0, self.nodes or (), self.intra, self.inter))

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        values = ((field, getattr(self, field.name)) for field in fields(self))
        given = (f"{field.name}={value!r}" for field, value in values if value != field.default)
        return f"Topology({', '.join(given)})"


def _link_to_json(link: Link) -> Json | None:
    return None if link == _PRESET_LINK else link._asdict()


def topology_to_json(topology: Topology | None) -> Json | None:
    return None if topology is None else _network_to_json(topology)


@remembered
def _network_to_json(topology: Topology) -> Json:
    return {
        "ranks_per_node": topology.ranks_per_node,
        "nodes": None if topology.nodes is None else indexed("topology.nodes", topology.nodes),
        "preset": topology.preset,
        "intra": _link_to_json(topology.intra),
        "inter": _link_to_json(topology.inter),
        "base_latency_ns": topology.base_latency_ns or None,
    }
