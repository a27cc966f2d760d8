"""Stand-ins for HyperParallel's planner and operator rules, on its numeric tensor maps.

A tensor map has an entry for each dimension: -1 if it is whole, or else a mesh axis, or a tuple of
them with the outermost first. Axes count from the end of the device matrix: 0 is the last.
"""

from __future__ import annotations

import functools
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from meshplan._errors import Error, InvalidArgumentError
from meshplan._infer import Operand, Placed, infer
from meshplan._layout import Layout
from meshplan._mesh import Mesh
from meshplan._plan import Step, plan

__all__ = ["MappedOutput", "RedistributionOperatorInfer", "infer_tensor_maps"]

TensorMap = Sequence[int | Sequence[int]]
Op = tuple[str, tuple[int, int, list[int]] | tuple[int, int, int, list[int]]]


_parsed = functools.lru_cache(maxsize=1024)(Layout)


def _renamed(field: str, error: Exception) -> InvalidArgumentError:
    """The error, about `field` in place of the library's name for it."""
    return InvalidArgumentError(f"{field}: {re.sub(r'^(mesh|ranks|layout): ', '', str(error))}")


def _integer(field: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        raise InvalidArgumentError(f"{field}: expected an integer, got {value!r}") from None


def _listed(field: str, values: Any) -> tuple[Any, ...]:
    if not isinstance(values, Iterable) or isinstance(values, str):
        raise InvalidArgumentError(f"{field}: expected a list, got {values!r}")
    return tuple(values)


@functools.lru_cache(maxsize=64)
def _mesh_of(sizes: tuple[int, ...], ranks: tuple[int, ...] | None) -> Mesh:
    try:
        return Mesh({f"axis{len(sizes) - 1 - i}": size for i, size in enumerate(sizes)}, ranks)
    except (Error, TypeError) as error:
        raise _renamed("dev_mat" if ranks is None else "rank_list", error) from None


def _mesh(dev_mat: Sequence[int], rank_list: Sequence[int] | None = None) -> Mesh:
    sizes = tuple(_integer("dev_mat", size) for size in _listed("dev_mat", dev_mat))
    return _mesh_of(sizes, None if rank_list is None else _listed("rank_list", rank_list))


def _layout(field: str, mesh: Mesh, tensor_map: TensorMap, partial: Mapping[int, str]) -> Layout:
    def spelt(entry: object) -> str:
        listed = entry if isinstance(entry, tuple | list) else [entry]
        axes = [axis for axis in (_integer(field, each) for each in listed) if axis != -1]
        return f"({','.join(map(str, axes))})" if axes else "-1"

    text = "map:" + ",".join(map(spelt, _listed(field, tensor_map)))
    try:
        layout = _parsed(mesh, text)
        return (
            layout.with_pending({f"axis{a}": k for a, k in partial.items()}) if partial else layout
        )
    except Error as error:
        raise _renamed(field, error) from None


def _op(step: Step) -> Op:
    group = list(step.group)
    if step.op == "all_to_all":
        return "all_to_all", (step.split[0].dim, step.concat[0].dim, len(group), group)
    if step.op == "all_gather":
        return "all_concat", (step.concat[0].dim, len(group), group)
    return "all_split", (step.split[0].dim, len(group), group)


class RedistributionOperatorInfer:
    """The steps between two tensor maps, for every shape that both divide.

    Bad input raises ValueError. `use_permute=False` forbids all_to_all.
    """

    def __init__(
        self,
        dev_mat: Sequence[int],
        in_tensor_map: TensorMap,
        out_tensor_map: TensorMap,
        use_permute: bool = True,
    ) -> None:
        mesh = _mesh(dev_mat)
        self._src = _layout("in_tensor_map", mesh, in_tensor_map, {})
        self._dst = _layout("out_tensor_map", mesh, out_tensor_map, {})
        self._use_permute = bool(use_permute)
        if len(self._src.dims) != len(self._dst.dims):
            raise InvalidArgumentError(
                f"out_tensor_map: has {len(self._dst.dims)} dimensions, "
                f"but in_tensor_map has {len(self._src.dims)}"
            )

    def infer_ops_list(self, rank: int, rank_list: Sequence[int]) -> list[Op]:
        """What `rank` runs, where `rank_list` fills the device matrix. Every group is ascending."""
        mesh = _mesh(list(self._src.mesh.axes.values()), _listed("rank_list", rank_list))
        found = plan(
            _parsed(mesh, str(self._src)),
            _parsed(mesh, str(self._dst)),
            rank=_integer("rank", rank),
            steps="classic",
            all_to_all=self._use_permute,
            sorted_groups=True,
        )
        return [_op(step) for step in found.steps]


class MappedOutput(NamedTuple):
    tensor_map: tuple[int | tuple[int, ...], ...]
    partial: dict[int, str]  # the reduction that is pending along each axis that has one
    shape: tuple[int, ...]
    local_shape: tuple[int, ...]


def _mapped(output: Placed) -> MappedOutput:
    def number(axis: object) -> int:
        return int(str(axis).removeprefix("axis"))

    dims = (tuple(map(number, dim)) or (-1,) for dim in output.layout.dims)
    return MappedOutput(
        tuple(axes[0] if len(axes) == 1 else axes for axes in dims),
        {number(axis): kind for axis, kind in output.layout.pending.items()},
        output.shape,
        output.local_shape,
    )


def infer_tensor_maps(
    op: str,
    dev_mat: Sequence[int],
    tensor_maps: Sequence[TensorMap],
    shapes: Sequence[Sequence[int] | None] | None = None,
    partials: Sequence[Mapping[int, str]] | None = None,
    **args: Any,
) -> list[MappedOutput]:
    """The outputs of an operator whose inputs have these tensor maps, shapes and partial axes.

    Raises ValueError if the call is invalid, or if data would have to move first.
    """
    mesh, count = _mesh(dev_mat), len(_listed("tensor_maps", tensor_maps))
    described = zip(tensor_maps, shapes or [None] * count, partials or [{}] * count, strict=True)
    inputs = [
        Operand(_layout(f"tensor_maps[{i}]", mesh, tensor_map, partial), shape)
        for i, (tensor_map, shape, partial) in enumerate(described)
    ]
    return [_mapped(output) for output in infer(op, *inputs, blocks=False, **args).outputs]
