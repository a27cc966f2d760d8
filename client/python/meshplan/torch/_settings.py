"""Choices that hold for the whole process."""

from __future__ import annotations

from typing import Literal, NamedTuple, get_args

from meshplan._plan import Profile
from meshplan._topology import Topology

Transport = Literal["auto", "collectives", "pairs"]
Check = Literal["first", "always"]


FOUND_TOPOLOGY = Topology()  # the default preset, on the nodes that the ranks find themselves on


class Settings(NamedTuple):
    steps: Profile = "any"
    all_to_all: bool = True
    topology: Topology | None = FOUND_TOPOLOGY
    transport: Transport = "auto"
    check: Check = "first"


current = Settings()


def configure(
    *,
    steps: Profile = "any",
    all_to_all: bool = True,
    topology: Topology | None = FOUND_TOPOLOGY,
    transport: Transport = "auto",
    check: Check = "first",
) -> None:
    """Set how later calls plan and run. Give every rank the same; what is left out is reset.

    Args:
        steps: The steps that plans may use.
        all_to_all: Whether they may use that step.
        topology: The network. If it does not place ranks on nodes, torchrun's environment does.
            None plans for the least traffic, wherever the ranks are.
        transport: "collectives" gives each step to the backend's collective where one fits;
            "pairs" runs all as batched sends and receives. "auto" is "collectives", except that on
            gloo it takes the faster of the two for each step.
        check: Whether ranks compare fingerprints when a request is first used, or on every call.
    """
    for name, value, kind in (
        ("steps", steps, Profile),
        ("transport", transport, Transport),
        ("check", check, Check),
    ):
        if value not in get_args(kind):
            raise ValueError(f"{name}: unknown value {value!r}; expected one of {get_args(kind)}")
    global current
    current = Settings(steps, all_to_all, topology, transport, check)
