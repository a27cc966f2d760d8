"""JSON files, read by the parser that the command uses, so that both take the same."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Literal

from meshplan import _native
from meshplan._client import Json


def read_document(kind: Literal["topology", "manifest"], path: Path) -> Json:
    # The parser has checked that every number is whole, however it is written.
    text = _native.check_document(kind, str(path), path.read_bytes())
    document: Json = json.loads(text, parse_float=lambda number: int(float(number)))
    return document


def lower_keys(fields: Json) -> Json:
    """The parser takes fields in any letter case, and null for one that is left out."""
    return {key.lower(): value for key, value in fields.items() if value is not None}
