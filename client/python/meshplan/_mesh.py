"""Device meshes."""

from __future__ import annotations

import hashlib
import math
from array import array
from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType

from meshplan import _native
from meshplan._client import Json, ask
from meshplan._errors import InvalidArgumentError
from meshplan._ids import indexed, packed

_RANKS_SHOWN = 16


class Mesh:
    """Named axes, filled by ranks with the last axis fastest.

    >>> Mesh("dp=2,tp=2", ranks=[1, 0, 3, 2]).group("tp", rank=0)
    (1, 0)
    """

    __module__ = "meshplan"  # as pickles name it
    __slots__ = ("_axes", "_hash", "_indexed_ranks", "_packed_ranks", "_ranks", "_text")

    def __init__(self, axes: str | Mapping[str, int], ranks: Iterable[int] | None = None) -> None:
        if not isinstance(axes, str | Mapping):
            raise TypeError(f'axes: expected text such as "dp=2,tp=4", or a dict; got {axes!r}')
        text = axes if isinstance(axes, str) else ",".join(f"{k}={v}" for k, v in axes.items())
        listed = None if ranks is None else packed("ranks", ranks)
        index = None if listed is None else indexed("ranks", listed)
        self._text, sizes = _native.parse_mesh(text, index)
        self._axes = MappingProxyType(sizes)
        self._ranks: Sequence[int] = range(math.prod(sizes.values()))
        self._packed_ranks = self._indexed_ranks = None
        if listed is not None and listed != array("i", self._ranks):
            self._ranks, self._packed_ranks = tuple(listed), listed.tobytes()
            self._indexed_ranks = index
        self._hash = hash((self._text, self._packed_ranks))

    @property
    def axes(self) -> Mapping[str, int]:
        """Each axis's size, outermost first."""
        return self._axes

    @property
    def ranks(self) -> Sequence[int]:
        return self._ranks

    def group(self, axes: str | Sequence[str], rank: int) -> tuple[int, ...]:
        """The ordered group of `rank` along `axes`, of which the first is outermost."""
        return self._groups(axes, rank)[0]

    def groups(self, axes: str | Sequence[str]) -> tuple[tuple[int, ...], ...]:
        """All groups along `axes`."""
        return self._groups(axes, None)

    def _groups(self, axes: str | Sequence[str], rank: int | None) -> tuple[tuple[int, ...], ...]:
        text = axes if isinstance(axes, str) else ",".join(axes)
        groups: tuple[tuple[int, ...], ...] = ask(mesh_to_json(self) | {"axes": text, "rank": rank})
        return groups

    def __contains__(self, rank: object) -> bool:
        return rank in self._ranks

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mesh):
            return NotImplemented
        return self._text == other._text and self._packed_ranks == other._packed_ranks

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type[Mesh], tuple[str, Sequence[int] | None]]:
        return Mesh, (self._text, self._ranks if self._packed_ranks else None)

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        """Meshes that differ print differently."""
        if self._packed_ranks is None:
            return f"Mesh({self._text!r})"
        if len(self._ranks) <= _RANKS_SHOWN:
            return f"Mesh({self._text!r}, ranks={list(self._ranks)})"
        digest = hashlib.blake2b(self._packed_ranks, digest_size=6).hexdigest()
        start = ", ".join(map(str, self._ranks[:4]))
        return f"Mesh({self._text!r}, ranks=[{start}, ... #{digest}])"


def mesh_to_json(mesh: Mesh) -> Json:
    return {"mesh": mesh._text, "ranks": mesh._indexed_ranks}


def meshes_to_json(src: Mesh, dst: Mesh) -> Json:
    if dst is src or dst == src:
        return mesh_to_json(src)
    return mesh_to_json(src) | {"to_mesh": dst._text, "to_ranks": dst._indexed_ranks}


def common_mesh(field: str, meshes: Iterable[Mesh]) -> Mesh:
    distinct = list(dict.fromkeys(meshes))
    if len(distinct) != 1:
        raise InvalidArgumentError(f"{field}: expected layouts on one mesh, got {distinct[:2]}")
    return distinct[0]
