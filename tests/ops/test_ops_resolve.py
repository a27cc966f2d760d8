"""Resolving is held against every combination of plain input layouts, priced by the planner."""

import itertools
import random

import pytest
from op_draw import Draw
from op_tiles import (
    SEED,
    SOAK,
    Layout,
    Mesh,
    ask,
    every_layout,
    move,
    reachable,
    request,
    traffic_of,
)

CALLS = {
    "mm": lambda m, k, n: ([(m, k), (k, n)], {}),
    "add": lambda m, k, _: ([(m, k), (k,)], {}),
    "view": lambda m, k, n: ([(m, k, n)], {"shape": [n, k * m]}),
    "softmax": lambda m, k, n: ([(m, k, n)], {"dim": 1}),
    "sum": lambda m, k, n: ([(m, k, n)], {"dim": 1}),
    "max": lambda m, k, _: ([(m, k)], {"dim": 0}),
    "split": lambda m, k, _: ([(m, 3 * k)], {"split_size_or_sections": k, "dim": 1}),
    "transpose": lambda m, k, _: ([(m, k)], {"dim0": 0, "dim1": 1}),
}


def with_pending(draw, mesh, layout):
    free = [axis for axis in mesh.sizes if not any(axis in cuts for cuts in layout.dims)]
    return Layout(layout.dims, tuple((axis, "sum") for axis in free if draw.chance()))


def least_by_trying_all(name, mesh, shapes, given, args, wanted, steps):
    options = [list(reachable(mesh, *pair)) for pair in zip(shapes, given, strict=True)]
    prices = [
        dict(zip(to, traffic_of([move(mesh, shape, at, t, steps) for t in to]), strict=True))
        for shape, at, to in zip(shapes, given, options, strict=True)
    ]
    choices = list(itertools.product(*options))
    answers = ask(
        [request(name, mesh, zip(shapes, c, strict=True), args, blocks=False) for c in choices]
    )
    legal = [(c, a["outputs"][0]) for c, a in zip(choices, answers, strict=True) if "outputs" in a]
    totals = [sum(map(dict.get, prices, choice)) for choice, _ in legal]
    if wanted:
        after = traffic_of([move(mesh, o["shape"], o["layout"], wanted, steps) for _, o in legal])
        totals = map(sum, zip(totals, after, strict=True))
    return min(totals)


@pytest.mark.parametrize("name", CALLS)
def test_no_plain_layouts_are_cheaper(name):
    draw = Draw(random.Random(f"{SEED} {name}"))
    for _ in range(12 * SOAK):
        mesh = Mesh(draw.pick("a=4", "a=2,b=2", "a=2,b=3", "a=4,b=2", "a=2,b=2,c=2"))
        extents = draw.pick((8, 24, 48), (8, 24, 48), (2, 3, 5, 6, 13))
        shapes, args = CALLS[name](*(draw.pick(*extents) for _ in range(3)))
        given = [with_pending(draw, mesh, draw.pick(*every_layout(mesh, s))) for s in shapes]
        steps = draw.pick("any", "any", "collective", "classic")
        asked = request(
            name, mesh, zip(shapes, given, strict=True), args, resolve=True, steps=steps
        )
        [answer] = ask([asked])
        wanted = None
        if draw.chance():
            wanted = str(draw.pick(*every_layout(mesh, answer["outputs"][0]["shape"])))
            asked["wanted"] = [wanted] + [None] * (len(answer["outputs"]) - 1)
            [answer] = ask([asked])
        least = least_by_trying_all(name, mesh, shapes, given, args, wanted, steps)
        assert answer["cost"]["traffic"] <= least, str(asked)

        # Each plan is the one that asking for that move alone gives, and the cost is their sum.
        moved = [tensor for tensor in answer["inputs"] + answer["outputs"] if "plan" in tensor]
        alone = ask([move(mesh, t["shape"], t["from"], t["layout"], steps) for t in moved])
        assert [t["plan"]["steps"] for t in moved] == [plan["steps"] for plan in alone]
        elections = [fixup["plan"] for fixup in answer["fixups"] if "plan" in fixup]
        assert answer["cost"]["traffic"] == sum(4 * p["cost"]["traffic"] for p in alone + elections)


def test_the_search_goes_on_past_many_equal_guesses():
    mesh, shapes = Mesh("dp=2,ep=2,cp=2,tp=4"), [(768, 768)] * 2
    given = [Layout.parse(text) for text in ("(ep,cp),None", "None,ep")]
    [answer] = ask([request("mm", mesh, zip(shapes, given, strict=True), resolve=True)])
    least = least_by_trying_all("mm", mesh, shapes, given, {}, None, "any")
    assert answer["cost"]["traffic"] <= least


def test_dear_guesses_do_not_crowd_out_a_plain_choice():
    """Reducing first looks cheap and takes long to price; one all-to-all along tp is cheapest."""
    [answer] = ask(
        [
            {
                "op": "split",
                "mesh": "dp=4,cp=2,tp=4",
                "inputs": [{"shape": [192, 384, 192], "layout": "tp,dp,None;cp:sum"}],
                "args": {"split_size_or_sections": 64},
                "resolve": True,
            }
        ]
    )
    tile_bytes = 48 * 96 * 192 * 4
    assert answer["cost"]["traffic"] <= tile_bytes * 3 // 4


def test_blocks_beyond_the_planners_limit_are_passed_over():
    inputs = [([16389, 64, 3076], "None,(tp,dp),None")]
    asked = request("view", "dp=64,tp=8", inputs, {"shape": [3076, 64 * 16389]}, rank=0)
    assert "error" not in ask([asked | {"wanted": ["tp,dp"]}])[0]
