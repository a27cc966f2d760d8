"""The network that a plan is made for."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from meshplan._client import Json
from meshplan._documents import lower_keys, read_document


class Link(NamedTuple):
    """One rank's link, in each direction. A figure left at 0 comes from the preset."""

    bytes_per_us: int = 0
    latency_ns: int = 0


class Topology(NamedTuple):
    """Give `ranks_per_node`, or else `nodes`: the node of each rank, by rank number."""

    ranks_per_node: int | None = None
    nodes: tuple[int, ...] | None = None
    preset: str | None = None
    intra: Link = Link()
    inter: Link = Link()
    base_latency_ns: int = 0

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Topology:
        """Read what `meshplan calibrate` prints."""
        return topology_from_json(read_document("topology", Path(path)))

    def __repr__(self) -> str:
        given = (f"{k}={v!r}" for k, v in self._asdict().items() if v != self._field_defaults[k])
        return f"Topology({', '.join(given)})"


def topology_to_json(topology: Topology | None) -> Json | None:
    if topology is None:
        return None
    return topology._asdict() | {k: getattr(topology, k)._asdict() for k in ("intra", "inter")}


def topology_from_json(given: Json) -> Topology:
    fields = lower_keys(given)
    fields |= {k: Link(**lower_keys(fields.get(k, {}))) for k in ("intra", "inter")}
    fields["nodes"] = tuple(fields.get("nodes", ())) or None
    return Topology(**fields)
