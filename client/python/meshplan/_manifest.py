"""Descriptions of whole models: where each tensor lies, and where it has to go."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from meshplan._client import Json, encode
from meshplan._documents import lower_keys, read_document
from meshplan._errors import Error, InvalidArgumentError
from meshplan._layout import Layout
from meshplan._mesh import Mesh, mesh_to_json
from meshplan._topology import Topology, topology_from_json, topology_to_json

FORMAT_VERSION = 1


class Piece(NamedTuple):
    """A box of the whole tensor, and its place in the buffer of `rank`. By default, all of it."""

    rank: int
    offset: Sequence[int] | None = None
    size: Sequence[int] | None = None
    local_offset: Sequence[int] | None = None


class Stored(NamedTuple):
    """A tensor as the tiles of a layout or as raw pieces, at `offset` in a buffer.

    `buffer` is the key in the state dict, by default the tensor's name.
    """

    where: Layout | Sequence[Piece]
    buffer: str | None = None
    offset: Sequence[int] | None = None


class Weight(NamedTuple):
    """One tensor of a model. With `tied_to`, the name of its twin, it may lack either side."""

    name: str
    shape: Sequence[int]
    dtype: object
    src: Layout | Stored | None
    dst: Layout | Stored | None
    align: Sequence[int] | None = None
    tied_to: str | None = None


def stored(side: Layout | Stored | None) -> Stored | None:
    return Stored(side) if isinstance(side, Layout) else side


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Manifest:
    """A transfer. Make it once and keep it: what is prepared for it is remembered by identity.

    The caps, on bytes and on messages, hold for what a rank sends in a round and what it receives.
    """

    weights: tuple[Weight, ...]
    topology: Topology | None
    max_round_bytes: int | None
    max_round_ops: int | None

    def __init__(
        self,
        weights: Iterable[Weight],
        topology: Topology | None = None,
        max_round_bytes: int | None = None,
        max_round_ops: int | None = None,
    ) -> None:
        vars(self).update(
            weights=tuple(weights),
            topology=topology,
            max_round_bytes=max_round_bytes,
            max_round_ops=max_round_ops,
        )

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Manifest:
        """Read a file of the kind that `meshplan manifest` writes and `meshplan transfer` takes."""
        return manifest_from_json(lower_keys(read_document("manifest", Path(path))))

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(encode(manifest_to_json(self)) + "\n")

    @functools.cached_property
    def ranks(self) -> frozenset[int]:
        """Those that hold or get any tensor."""
        meshes: set[Mesh] = set()
        ranks: set[int] = set()
        for weight in self.weights:
            for side in filter(None, (stored(weight.src), stored(weight.dst))):
                if isinstance(side.where, Layout):
                    meshes.add(side.where.mesh)
                else:
                    ranks.update(piece.rank for piece in side.where)
        return frozenset(ranks.union(*(mesh.ranks for mesh in meshes)))

    def __repr__(self) -> str:
        return f"<Manifest of {len(self.weights)} tensors on {len(self.ranks)} ranks>"


_MESH_FIELD = {"from": "mesh", "to": "to_mesh"}


def _given(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def _side_to_json(side: Stored | None, end: str, names: dict[Mesh, str]) -> Json:
    if side is None:
        return {}
    fields: Json = {f"{end}_buffer": side.buffer, f"{end}_offset": side.offset}
    if isinstance(side.where, Layout):
        mesh = names.setdefault(side.where.mesh, f"mesh{len(names)}")
        return fields | {_MESH_FIELD[end]: mesh, end: str(side.where)}
    return fields | {f"{end}_pieces": [_given(piece._asdict()) for piece in side.where]}


def manifest_to_json(manifest: Manifest) -> Json:
    names: dict[Mesh, str] = {}
    tensors = [
        _given(
            {"name": w.name, "shape": w.shape, "dtype": w.dtype}
            | _side_to_json(stored(w.src), "from", names)
            | _side_to_json(stored(w.dst), "to", names)
            | {"align": w.align, "tied_to": w.tied_to}
        )
        for w in manifest.weights
    ]
    return _given(
        {
            "version": FORMAT_VERSION,
            "topology": topology_to_json(manifest.topology),
            "max_round_bytes": manifest.max_round_bytes,
            "max_round_ops": manifest.max_round_ops,
            "meshes": {name: _given(mesh_to_json(mesh)) for mesh, name in names.items()},
            "tensors": tensors,
        }
    )


def manifest_from_json(fields: Json) -> Manifest:
    specs: Mapping[str, Json] = {k: lower_keys(v) for k, v in fields.get("meshes", {}).items()}
    meshes = {name: Mesh(spec["mesh"], spec.get("ranks")) for name, spec in specs.items()}
    layout = functools.cache(Layout)

    @functools.cache
    def named(name: str) -> Mesh:
        alike = [key for key in meshes if key.strip().lower() == name.strip().lower()]
        if name not in meshes and len(alike) != 1:
            raise InvalidArgumentError(f"meshes: none is named {name!r}")
        return meshes[name if name in meshes else alike[0]]

    def side(tensor: Json, end: str) -> Stored | None:
        where: Layout | Sequence[Piece]
        pieces, laid_out = (
            tensor.get(f"{end}_pieces"),
            tensor.get(end) or tensor.get(_MESH_FIELD[end]),
        )
        if pieces and laid_out:
            raise InvalidArgumentError(f"{end}_pieces: give these or a layout, but not both")
        if pieces:
            where = [Piece(**lower_keys(piece)) for piece in pieces]
        elif laid_out or not tensor.get("tied_to"):
            mesh = named(tensor.get(_MESH_FIELD[end]) or tensor.get("mesh", ""))
            where = layout(mesh, tensor.get(end, ""), len(tensor["shape"]))
        else:
            return None
        return Stored(where, tensor.get(f"{end}_buffer"), tensor.get(f"{end}_offset"))

    weights = []
    for place, tensor in enumerate(map(lower_keys, fields.get("tensors", ()))):
        try:
            ends = side(tensor, "from"), side(tensor, "to")
        except Error as error:
            raise type(error)(f"tensors[{place}]: {error}") from None
        described = tensor.get("name", ""), tuple(tensor["shape"]), tensor.get("dtype")
        weights.append(Weight(*described, *ends, tensor.get("align"), tensor.get("tied_to")))
    network = fields.get("topology", {}) | _given({"ranks_per_node": fields.get("ranks_per_node")})
    topology = topology_from_json(network) if network else None
    return Manifest(weights, topology, fields.get("max_round_bytes"), fields.get("max_round_ops"))
