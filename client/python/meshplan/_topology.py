"""The network that a plan is made for."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from meshplan._client import Json
from meshplan._documents import lower_keys, read_document

_LINKS = ("intra", "inter")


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
            object.__setattr__(self, "nodes", tuple(self.nodes))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Topology:
        """Read what `meshplan calibrate` prints."""
        return topology_from_json(read_document("topology", Path(path)))

    @cached_property
    def _hash(self) -> int:
        # Of numbers alone, so that it still holds after pickling.
        return hash((self.ranks_per_node or 0, self.nodes or (), self.intra, self.inter))

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"Topology({', '.join(f'{name}={value!r}' for name, value in _given(self).items())})"


def _given(topology: Topology) -> Json:
    values = ((field, getattr(topology, field.name)) for field in fields(topology))
    return {field.name: value for field, value in values if value != field.default}


def topology_to_json(topology: Topology | None) -> Json | None:
    if topology is None:
        return None
    return {k: Link(*v)._asdict() if k in _LINKS else v for k, v in _given(topology).items()}


def topology_from_json(given: Json) -> Topology:
    members = lower_keys(given)
    members |= {link: Link(**lower_keys(members.get(link, {}))) for link in _LINKS}
    return Topology(**members)
