"""DTensor's meshes and placements in meshplan's terms.

Placements cut a dimension in turn, and a strided one first sees what is left as blocks. Usually the
notation says the same: on 4x2, (_StridedShard(0, 2), Shard(0)) of 8 is "(dim_1,dim_0)". Of 9 it is
not: distribute_tensor cuts in turn and leaves the last row of the mesh 1 and 0 elements, while
FSDP and DTensor.redistribute take the order of axes and leave it 0 and 1.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch.distributed as dist
from torch.distributed.device_mesh import DeviceMesh
from torch.distributed.tensor import DTensor, Partial, Placement, Replicate, Shard
from torch.distributed.tensor._dtensor_spec import DTensorSpec, ShardOrder
from torch.distributed.tensor.placement_types import _StridedShard

from meshplan._client import remembered
from meshplan._errors import InvalidArgumentError
from meshplan._layout import Factor, Layout
from meshplan._mesh import Mesh

REDUCTIONS = {"sum": "sum", "avg": "avg", "max": "max", "min": "min", "product": "prod"}


@remembered
def _mesh_for(device_mesh: DeviceMesh, rank: int) -> Mesh:
    axes = {f"dim_{axis}": size for axis, size in enumerate(device_mesh.shape)}
    return Mesh(axes, device_mesh.mesh.flatten().tolist())


def mesh_of(device_mesh: DeviceMesh) -> Mesh:
    """The same ranks in the same places, on axes named dim_0, dim_1 and so on."""
    return _mesh_for(device_mesh, dist.get_rank())  # a sliced mesh depends on who looks


def groups_of(*device_meshes: DeviceMesh) -> list[dist.ProcessGroup]:
    """This rank's groups along the meshes' axes, and along those flattened from their roots."""
    meshes = list(device_meshes)
    for mesh in device_meshes:
        meshes += mesh._get_root_mesh()._flatten_mapping.values()
    mine = (mesh for mesh in meshes if mesh.get_coordinate() is not None)
    return [group for mesh in mine for group in mesh.get_all_groups()]


class Side(NamedTuple):
    """Where a DTensor lies. Without a shard order, strided shards stand for one if they can."""

    device_mesh: DeviceMesh
    placements: tuple[Placement, ...]
    shard_order: ShardOrder | None

    @staticmethod
    def of(tensor: DTensor) -> Side:
        spec = tensor._spec
        return Side(spec.mesh, spec.placements, spec.shard_order)

    def in_turn(self) -> Side:
        """The side whose placements cut from left to right."""
        return self._replace(shard_order=DTensorSpec.compute_default_shard_order(self.placements))


class Cut(NamedTuple):
    axis: str
    parts: int
    blocks: int = 1

    def extent(self, extent: int, index: int) -> int:
        blocks = (_chunk(extent, self.blocks, block) for block in range(self.blocks))
        return sum(_chunk(block, self.parts, index) for block in blocks)


def _chunk(extent: int, parts: int, index: int) -> int:
    step = -(-extent // parts)
    return max(0, min(step, extent - index * step))


def _factors(mesh: Mesh, cuts: Sequence[Cut]) -> tuple[Factor, ...] | None:
    """The notation for the cuts, as long as they divide."""
    placed = {cut.axis: f"_StridedShard(0, {cut.blocks})[{turn}]" for turn, cut in enumerate(cuts)}
    text = ",".join(placed.get(axis, "Replicate()") for axis in mesh.axes)
    try:
        return Layout(mesh, text, ndim=1).dims[0]
    except InvalidArgumentError:
        return None


def _cuts(side: Side, mesh: Mesh, dim: int) -> list[Cut]:
    axes: Iterable[int] = range(len(side.placements))
    axes = next((e.mesh_dims for e in side.shard_order or () if e.tensor_dim == dim), axes)
    names, cuts = list(mesh.axes), []
    for axis in axes:
        placement, parts = side.placements[axis], mesh.axes[names[axis]]
        if isinstance(placement, Shard | _StridedShard) and placement.dim == dim and parts > 1:
            cuts.append(Cut(names[axis], parts, int(getattr(placement, "split_factor", 1))))
    if side.shard_order is None and any(cut.blocks > 1 for cut in cuts):
        order = _factors(mesh, cuts) or ()
        if len(order) == len(cuts):
            return [Cut(str(axis), mesh.axes[str(axis)]) for axis in order]
    return cuts


def _local_extent(extent: int, cuts: Sequence[Cut], coordinate: dict[str, int]) -> int:
    return functools.reduce(lambda left, cut: cut.extent(left, coordinate[cut.axis]), cuts, extent)


@remembered
def is_ambiguous(side: Side, shape: tuple[int, ...]) -> bool:
    """Whether some rank's tile differs between the two readings of the side's strided shards."""
    mesh = mesh_of(side.device_mesh)
    for dim, extent in enumerate(shape):
        ordered, in_turn = _cuts(side, mesh, dim), _cuts(side.in_turn(), mesh, dim)
        if ordered == in_turn or extent % math.prod(cut.parts for cut in ordered) == 0:
            continue
        for point in itertools.product(*(range(cut.parts) for cut in ordered)):
            at = dict(zip((cut.axis for cut in ordered), point, strict=True))
            if _local_extent(extent, ordered, at) != _local_extent(extent, in_turn, at):
                return True
    return False


def _exact_factors(mesh: Mesh, cuts: Sequence[Cut], extent: int) -> tuple[Factor, ...] | None:
    factors = _factors(mesh, cuts)
    if factors is None or all(cut.blocks == 1 for cut in cuts[:-1]):
        return factors
    parts = math.prod(f if isinstance(f, int) else mesh.axes[f] for f in factors)
    return factors if extent % parts == 0 else None


class Leftover(NamedTuple):
    """A cut of this rank's tile that the layout leaves out, as a problem on its axis alone."""

    axis: str
    dim: int
    whole: Layout
    cut: Layout
    shape: tuple[int, ...]


class Reading:
    """A side as a layout and leftover cuts. The axes in `apart` are always left over."""

    def __init__(self, side: Side, shape: Sequence[int], apart: Iterable[str] = ()) -> None:
        mesh = self.mesh = mesh_of(side.device_mesh)
        self.dims: list[tuple[Factor, ...]] = []
        self._rest: list[tuple[int, Cut]] = []
        self._shape, apart = tuple(shape), set(apart)
        for dim, extent in enumerate(shape):
            cuts = _cuts(side, mesh, dim)
            count = next((i for i, cut in enumerate(cuts) if cut.axis in apart), len(cuts))
            while (factors := _exact_factors(mesh, cuts[:count], extent)) is None:
                count -= 1
            self.dims.append(factors)
            self._rest += [(dim, cut) for cut in cuts[count:]]
        self.is_exact = not self._rest

    def layout(self, pending: dict[str, str]) -> Layout:
        return Layout.from_dims(self.mesh, self.dims, pending)

    def leftovers(self, rank: int) -> list[Leftover]:
        if self.is_exact or rank not in self.mesh:
            return []
        shape, found = self.layout({}).local_shape(self._shape, rank), []
        for dim, cut in self._rest:
            line = Mesh({cut.axis: cut.parts}, self.mesh.group(cut.axis, rank))
            dims: list[tuple[Factor, ...]] = [()] * len(shape)
            whole = Layout.from_dims(line, dims)
            dims[dim] = (cut.blocks, cut.axis)
            found.append(Leftover(cut.axis, dim, whole, Layout.from_dims(line, dims), shape))
            shape = found[-1].cut.local_shape(shape, rank)
        return found


def is_plain_partial(placement: Placement) -> bool:
    return type(placement) is Partial and placement.reduce_op in REDUCTIONS


def checked(placements: Sequence[Placement], mesh: DeviceMesh, ndim: int) -> tuple[Placement, ...]:
    """The placements, with dimensions counted from the front."""
    if len(placements) != mesh.ndim:
        raise ValueError(
            f"placements: got {len(placements)}; expected one for each of the mesh's "
            f"{mesh.ndim} dimensions"
        )
    result = list(placements)
    for axis, placement in enumerate(placements):
        if isinstance(placement, Replicate | Partial):
            continue
        if not isinstance(placement, Shard | _StridedShard):
            raise TypeError(f"placements[{axis}]: {placement!r} is not a known placement")
        if not -ndim <= placement.dim < ndim:
            raise ValueError(
                f"placements[{axis}]: {placement!r} of a tensor with {ndim} dimensions"
            )
        dim = placement.dim % ndim
        if isinstance(placement, _StridedShard):
            result[axis] = _StridedShard(dim, split_factor=placement.split_factor)
        else:
            result[axis] = Shard(dim)
    return tuple(result)


@remembered
def _layout_for(side: Side, shape: tuple[int, ...], rank: int) -> Layout:
    reading = Reading(side, shape)
    placed = zip(reading.mesh.axes, side.placements, strict=True)
    partials = [(axis, placement) for axis, placement in placed if isinstance(placement, Partial)]
    if not reading.is_exact or not all(is_plain_partial(p) for _, p in partials):
        raise ValueError(
            f"no layout equals the placements {side.placements} of shape {list(shape)}"
        )
    return reading.layout({axis: REDUCTIONS[p.reduce_op] for axis, p in partials})


def layout_of(tensor: DTensor) -> Layout:
    """The tensor's layout, on `mesh_of` its mesh. Strided shards are read as FSDP means them."""
    return _layout_for(Side.of(tensor), tuple(tensor.shape), dist.get_rank())
