"""Lists of rank or node numbers, indexed once so that no request pays for their length."""

from __future__ import annotations

from array import array
from collections.abc import Iterable

from meshplan import _native
from meshplan._errors import InvalidArgumentError


def packed(field: str, numbers: Iterable[int]) -> array[int]:
    try:
        return array("i", numbers)
    except OverflowError:
        raise InvalidArgumentError(f"{field}: a number does not fit in 32 bits") from None


def indexed(field: str, numbers: Iterable[int]) -> object:
    """What a request may hold in place of the list."""
    return _native.index_ids(field, packed(field, numbers).tobytes())
