"""Long lists in answers, which stay in C until their items are read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar, overload

T = TypeVar("T")


class Lazy(Sequence[T]):
    """Stands for a tuple, which it equals and is pickled as. Items are built each time."""

    def __init__(self, read: Callable[[int], T], count: int) -> None:
        self._read, self._indices = read, range(count)

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[T]:
        return map(self._read, self._indices)

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[T, ...]: ...
    def __getitem__(self, index: int | slice) -> T | tuple[T, ...]:
        if isinstance(index, slice):
            return tuple(map(self._read, self._indices[index]))
        return self._read(self._indices[index])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Lazy | tuple) and self[:] == other[:]

    def __hash__(self) -> int:
        return hash(self[:])

    def __reduce__(self) -> tuple[type, tuple[tuple[T, ...]]]:
        return tuple, (self[:],)

    def __repr__(self) -> str:
        return f"<{len(self)} items>"
