"""Where the sources and the built programs are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("MESHPLAN_BUILD", "build")
CASES = ROOT / "tests" / "cases"


def find(name):
    """The path of a program of the product, or of one built for the tests."""
    for directory in (BUILD / "bin", BUILD / "tests" / "bin"):
        if (directory / name).exists():
            return str(directory / name)
    raise FileNotFoundError(f"no {name} under {BUILD}: build it, or set MESHPLAN_BUILD")
