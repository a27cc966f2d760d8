"""Lists of rank or node numbers, indexed once so that no request pays for their length."""

from __future__ import annotations

import itertools
from array import array
from collections.abc import Iterable
from typing import Any

from meshplan import _native
from meshplan._errors import InvalidArgumentError


def _flat(numbers: Any) -> list[int]:
    """The numbers of a list, an array or a tensor, perhaps nested as a DeviceMesh's are."""
    flat: list[Any] = numbers.tolist() if hasattr(numbers, "tolist") else list(numbers)
    while flat and isinstance(flat[0], list | tuple):
        flat = list(itertools.chain.from_iterable(flat))
    return flat


def packed(field: str, numbers: Iterable[int]) -> array[int]:
    try:
        return array("i", numbers if isinstance(numbers, array) else _flat(numbers))
    except TypeError as error:
        raise TypeError(f"{field}: expected a list of integers; {error}") from None
    except OverflowError:
        raise InvalidArgumentError(f"{field}: a number does not fit in 32 bits") from None


def indexed(field: str, numbers: Iterable[int]) -> object:
    """What a request may hold in place of the list."""
    return _native.index_ids(field, packed(field, numbers).tobytes())
