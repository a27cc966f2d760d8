"""Lists of calls: run on real tensors, and held against the calls asked one by one."""

import random

import op_calls
import op_workers
import pytest
from op_tiles import SEED, SOAK, Layout, Mesh, ask, every_layout, request


def program(mesh, tensors, calls, **more):
    """Tensors are (name, shape, layout), and calls ("OUTPUTS = OP INPUTS", args)."""
    listed = []
    for text, args in calls:
        outputs, (op, *inputs) = (side.split() for side in text.split("="))
        listed.append({"op": op, "inputs": inputs, "outputs": outputs, "args": args})
    named = [{"name": n, "shape": shape, "layout": str(layout)} for n, shape, layout in tensors]
    return {"mesh": str(mesh), "tensors": named, "calls": listed, **more}


def moves_of(answer):
    assert "error" not in answer, answer
    return [
        (i, tensor["from"], tensor["layout"])
        for i, call in enumerate(answer["calls"])
        for tensor in call["inputs"] + call["outputs"]
        if "plan" in tensor
    ]


def test_a_tensor_parallel_mlp_takes_one_all_reduce(daemon):
    asked = program(
        "dp=2,tp=4",
        [("x", [8, 16], "dp,None"), ("up", [64, 16], "tp,None"), ("down", [16, 64], "None,tp")],
        [("h = linear x up", {}), ("h = gelu h", {}), ("y = linear h down", {})],
    )
    asked["calls"][-1]["wanted"] = ["dp,None"]
    [answer] = ask([asked])
    assert moves_of(answer) == [(2, "dp,None;tp:sum", "dp,None")]
    assert answer["cost"]["traffic"] == 2 * (4 * 16) * 3 // 4 * 4
    for server in (daemon.server, f"grpc://{daemon.grpc}"):
        assert ask([asked], "--server", server) == [answer]


def test_a_tensor_moves_once_to_each_layout():
    calls = [("p = softmax x", {}), ("q = cumsum x", {"dim": 1}), ("r = softmax x", {"dim": 0})]
    [answer] = ask([program("a=2", [("x", [4, 4], "None,a")], calls)])
    assert moves_of(answer) == [(0, "None,a", "a,None")]
    assert [call["outputs"][0]["layout"] for call in answer["calls"]] == ["a,None"] * 2 + ["None,a"]


def test_calls_that_look_alike_get_their_own_answers():
    """A call like an earlier one reuses its decision, so each difference must count."""
    mesh, operand = "a=2,b=2", {"shape": [8, 8], "layout": "a,b"}
    first = {"op": "softmax", "args": {"dim": 0}, "inputs": [operand]}
    alone = [
        first,
        first,
        first | {"args": {"dim": 1}},
        first | {"wanted": ["None,(a,b)"]},
        first | {"wanted": ["None,(b,a)"]},
        first | {"inputs": [operand | {"layout": "b,a"}]},
        first | {"inputs": [operand | {"shape": [8, 2]}]},
        *({"op": "custom", "args": {"rule": r}, "inputs": [operand]} for r in ("ij->i", "ij->j")),
    ]
    tensors = [call["inputs"][0] | {"name": f"x{i}"} for i, call in enumerate(alone)]
    calls = [call | {"inputs": [f"x{i}"], "outputs": ["y"]} for i, call in enumerate(alone)]
    [together] = ask([{"mesh": mesh, "tensors": tensors, "calls": calls}])
    apart = ask([call | {"mesh": mesh, "resolve": True} for call in alone])
    assert [call["fingerprint"] for call in together["calls"]] == [a["fingerprint"] for a in apart]


def test_an_output_that_was_moved_stays_at_hand_as_it_was_made():
    asked = program(
        "a=2", [("x", [4, 4], "a,None")], [("y = t x", {}), ("z = softmax y", {"dim": 0})]
    )
    asked["calls"][0]["wanted"] = ["a,None"]
    [answer] = ask([asked])
    assert len(moves_of(answer)) == 1


def test_a_reduction_is_done_once():
    calls = [("y = mul x x", {}), ("z = neg x", {})]
    [answer] = ask([program("a=2", [("x", [4], "None;a:sum")], calls)])
    assert moves_of(answer) == [(0, "None;a:sum", "a")]
    assert [call["outputs"][0]["layout"] for call in answer["calls"]] == ["a", "a"]


@pytest.mark.parametrize(
    ("tensors", "calls", "message"),
    [
        (["x", "x"], [], 'tensors[1].name: "x" is an earlier tensor\'s'),
        (["x"], ["y = neg x", "z = neg w"], "calls[1].inputs[0]: no tensor and no earlier output"),
        (["x"], ["y z = neg x"], "calls[0].outputs: 2 names, but the call has 1 outputs"),
        (["x"], ["y = nge x"], 'calls[0].op: unknown operator "nge"; the nearest are ne'),
    ],
)
def test_errors_name_the_call(tensors, calls, message):
    asked = program("a=2", [(name, [4], "a") for name in tensors], [(text, {}) for text in calls])
    assert ask([asked])[0]["error"]["message"].startswith(message)


STEPS = [
    ("mm {} {}", {}),
    ("add {} {}", {}),
    ("mul {} {}", {}),
    ("t {}", {}),
    ("tanh {}", {}),
    ("softmax {}", {"dim": 0}),
    ("cumsum {}", {"dim": 1}),
]


def test_random_programs_give_the_unsharded_results():
    draw = op_calls.Draw(random.Random(SEED))
    for _ in range(20 * SOAK):
        mesh, shape = Mesh(draw.pick("a=2,b=2", "a=3", "a=2,b=3")), [draw.pick(5, 6)] * 2
        values = {name: draw.values(shape) / 8 for name in "xyz"}
        at_hand = {name: [str(draw.pick(*every_layout(mesh, shape)))] for name in values}
        steps = [draw.pick(*STEPS) for _ in range(8)]
        calls = [
            (f"{draw.pick(*'xyz')} = {t.format(*draw.rng.choices('xyz', k=2))}", a)
            for t, a in steps
        ]
        asked = program(mesh, [(name, shape, at_hand[name][0]) for name in values], calls)
        [answer] = ask([asked])
        assert answer["cost"]["traffic"] == sum(c["cost"]["traffic"] for c in answer["calls"])

        for call, got in zip(asked["calls"], answer["calls"], strict=True):
            for name, operand in zip(call["inputs"], got["inputs"], strict=True):
                source = Layout.parse(operand.get("from", operand["layout"]))
                assert source in map(Layout.parse, at_hand[name]), asked
                at_hand[name].append(operand["layout"])
            inputs = [(shape, operand["layout"]) for operand in got["inputs"]]
            alone = request(call["op"], mesh, inputs, call["args"], resolve=True)
            answers = ask([alone | {"rank": rank} for rank in range(len(mesh.points))])
            assert answers[0]["cost"]["traffic"] == 0
            assert answers[0]["outputs"][0]["layout"] == got["outputs"][0]["layout"]
            tensors = [values[name] for name in call["inputs"]]
            expected = op_calls.run(call["op"], tensors, call["args"])
            op_workers.check(mesh, tensors, expected, answers)
            values[call["outputs"][0]] = expected[0].tanh()
            at_hand[call["outputs"][0]] = [got["outputs"][0]["layout"]]
