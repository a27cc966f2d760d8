"""Plans for moving a whole model."""

from __future__ import annotations

from typing import NamedTuple

from meshplan._client import Json, Progress, ask
from meshplan._layout import Shape
from meshplan._manifest import Manifest, manifest_to_json
from meshplan._plan import box_copy_from_json


class TransferCost(NamedTuple):
    local_bytes: int
    intra_node_bytes: int
    inter_node_bytes: int
    busiest_link_bytes: int
    floor_bytes: int  # no plan's busiest link carries less
    in_turn_bytes: int  # each round's busiest link, added up
    staging_bytes: int
    rounds: int
    time_ns: int


class WeightCopy(NamedTuple):
    """A box of one weight, by its place in the manifest, that goes from rank `src` to `dst`."""

    weight: int
    src_weight: int  # whose buffer is read: another only if weights are tied
    relay: bool  # reads the sender's target buffer, which an earlier round filled
    src: int
    dst: int
    src_offset: Shape
    dst_offset: Shape
    size: Shape


class TransferPlan(NamedTuple):
    """The copies between two ranks in a round are one message, in the order listed."""

    fingerprint: str
    cost: TransferCost
    rounds: tuple[tuple[WeightCopy, ...], ...]

    def __repr__(self) -> str:
        return f"TransferPlan {self.fingerprint[:12]}: {self.cost}"


def _copy_from_json(copy: Json) -> WeightCopy:
    weight: int = copy["tensor"]
    src_weight: int = copy.get("src_tensor", weight)
    return WeightCopy(weight, src_weight, copy.get("relay", False), *box_copy_from_json(copy))


def transfer(
    manifest: Manifest, *, rank: int | None = None, progress: Progress | None = None
) -> TransferPlan:
    """Plan a manifest, for one rank or for all. `progress(done, total)` hears of long work."""
    answer = ask(manifest_to_json(manifest) | {"rank": rank}, progress)
    rounds = tuple(tuple(map(_copy_from_json, copies)) for copies in answer["rounds"])
    return TransferPlan(answer["fingerprint"], TransferCost(**answer["cost"]), rounds)
