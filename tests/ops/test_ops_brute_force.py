"""On small shapes, a call is refused only if no output layout at all would be right."""

import functools
import itertools
import random

import op_torch
import op_workers
import pytest
import torch
from op_draw import Draw
from op_tiles import SEED, SOAK, Layout, Mesh, ask, code_of, every_layout, request

MESHES = [Mesh("a=2,b=2"), Mesh("a=2,b=3"), Mesh("a=4")]


def shapes_of(volume):
    extents = [n for n in range(1, volume + 1) if volume % n == 0]
    shapes = (s for ndim in range(4) for s in itertools.product(extents, repeat=ndim))
    return [shape for shape in shapes if torch.Size(shape).numel() == volume]


@functools.cache
def holdings(mesh, shape, layout):
    """The places in the flattened tensor that each rank holds, in order."""
    strides = torch.empty(shape).stride()
    return tuple(
        tuple(
            sum(map(int.__mul__, index, strides))
            for index in itertools.product(*layout.tile(mesh, shape, point))
        )
        for point in mesh.points
    )


@functools.cache
def layouts_of(mesh, shape, blocks):
    return every_layout(mesh, shape, blocks)


@functools.cache
def possible_holdings(mesh, shape, blocks):
    return {holdings(mesh, shape, layout) for layout in layouts_of(mesh, shape, blocks)}


def assert_refused(answer, asked):
    assert code_of(answer) == "FAILED_PRECONDITION", (asked, answer)
    assert answer["error"]["message"].startswith("inputs[0]: ")


@pytest.mark.parametrize("mesh", MESHES, ids=str)
@pytest.mark.parametrize("blocks", [True, False])
def test_reshape_finds_a_layout_whenever_there_is_one(mesh, blocks):
    rng = random.Random(SEED)
    cases = []
    for _ in range(2000 * SOAK):
        shape, target = rng.choices(shapes_of(rng.choice([1, 2, 4, 5, 6, 8, 9, 10, 12])), k=2)
        layouts = layouts_of(mesh, shape, rng.random() < 0.5)
        cases.append((shape, rng.choice(layouts), target))
    requests = [request("view", mesh, [(s, x)], {"shape": t}, blocks=blocks) for s, x, t in cases]
    for (shape, layout, target), asked, answer in zip(cases, requests, ask(requests), strict=True):
        held = holdings(mesh, shape, layout)
        if code_of(answer):
            assert_refused(answer, asked)
            assert held not in possible_holdings(mesh, target, blocks), asked
        else:
            made = Layout.parse(answer["outputs"][0]["layout"])
            assert holdings(mesh, target, made) == held, asked
            assert blocks or not made.blocked(), asked


def some_layout_is_right(mesh, tiles, whole, kinds):
    for layout in layouts_of(mesh, whole.shape, True):
        free = [axis for axis in mesh.sizes if not any(axis in cuts for cuts in layout.dims)]
        for chosen in itertools.product([None, *kinds], repeat=len(free)):
            pending = tuple((a, kind) for a, kind in zip(free, chosen, strict=True) if kind)
            if op_workers.matches(tiles, Layout(layout.dims, pending), mesh, whole):
                return True
    return False


def unchanged_operator_is_right(mesh, name, x, layout, args, kinds):
    expected = op_torch.run(name, [x], args)
    try:
        results = [op_torch.run(name, [tile], args) for tile in op_workers.shard(x, layout, mesh)]
    except (RuntimeError, IndexError):
        return False
    return all(len(outputs) == len(expected) for outputs in results) and all(
        some_layout_is_right(mesh, tiles, whole, kinds)
        for whole, *tiles in zip(expected, *results, strict=True)
    )


def small_calls(name, shape):
    dims = range(len(shape))
    if name == "split":
        sizes = [1, 2, 3, 9, [1, shape[0] - 1], [shape[0], 0]]
        return [{"split_size_or_sections": size, "dim": 0} for size in sizes]
    if name == "tensor_split":
        return [{"indices_or_sections": cut, "dim": 0} for cut in (1, 2, 3, [1], [-1], [9], [0, 2])]
    if name == "permute":
        return [{"dims": order} for order in itertools.permutations(dims)]
    if name == "transpose":
        return [{"dim0": 0, "dim1": dim} for dim in dims]
    chosen = [{}, *({"dim": dim} for dim in dims)]
    return [args | {"keepdim": keepdim} for args in chosen for keepdim in (False, True)]


FAMILIES = {
    **dict.fromkeys(["split", "tensor_split", "permute", "transpose"], ("sum", "max")),
    **dict.fromkeys(["sum", "mean"], ("sum", "avg")),
    "prod": ("prod",),
    "all": ("all",),
    "amax": ("max",),
    "max": ("max",),
    "min": ("min",),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_nothing_is_refused_that_the_unchanged_operator_gets_right(name):
    draw, kinds = Draw(random.Random(SEED)), FAMILIES[name]
    cases = []
    for _ in range(150 * SOAK):
        mesh, shape = draw.pick(*MESHES), draw.pick((2,), (3,), (4,), (5,), (6,), (1, 2), (4, 3))
        dims = draw.pick(*layouts_of(mesh, shape, draw.chance(0.3))).dims
        free = [axis for axis in mesh.sizes if not any(axis in cuts for cuts in dims)]
        kind = draw.pick(*kinds)
        layout = Layout(dims, tuple((axis, kind) for axis in free if draw.chance(0.3)))
        cases.append((mesh, shape, layout, draw.pick(*small_calls(name, shape))))
    requests = [request(name, mesh, [(shape, x)], args) for mesh, shape, x, args in cases]
    for (mesh, shape, layout, args), asked, answer in zip(
        cases, requests, ask(requests), strict=True
    ):
        if not code_of(answer):
            continue
        assert_refused(answer, asked)
        # One tensor may come out right by chance; a rule must hold for all.
        samples = (draw.flags(shape) if name == "all" else draw.values(shape) for _ in range(40))
        assert not all(
            unchanged_operator_is_right(mesh, name, x, layout, args, kinds) for x in samples
        ), asked


@pytest.mark.parametrize("mesh", MESHES, ids=str)
def test_split_takes_every_sharding_whose_blocks_are_the_pieces(mesh):
    cases = [
        (pieces, size, layout.dims[0])
        for pieces, size in itertools.product((2, 3), (1, 2, 4, 5, 6))
        for layout in layouts_of(mesh, (size,), True)
    ]
    requests = [
        request("chunk", mesh, [([n * size], Layout(((n, *cuts),)))], {"chunks": n})
        for n, size, cuts in cases
    ]
    for (pieces, size, cuts), asked, answer in zip(cases, requests, ask(requests), strict=True):
        made = [Layout.parse(output["layout"]) for output in answer.get("outputs", [])]
        held = [holdings(mesh, (size,), layout) for layout in made]
        assert held == [holdings(mesh, (size,), Layout((cuts,)))] * pieces, asked
