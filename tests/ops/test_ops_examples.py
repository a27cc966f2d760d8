"""Particular calls with their answers."""

import itertools
import json

import pytest
import torch
from op_tiles import Layout, Mesh, ask, call, code_of, operator_table, with_args
from support import programs


def layouts_of(answer, side="outputs"):
    assert "error" not in answer, answer
    return [tensor["layout"] for tensor in answer[side]]


def without_idle_axes(output, mesh):
    layout = Layout.parse(output["layout"])
    dims = [[cut for cut in cuts if mesh.parts(cut) > 1] for cuts in layout.dims]
    return output["shape"], dims, {p for p in layout.pending if mesh.sizes[p[0]] > 1}


@pytest.mark.parametrize("door", ["in process", "socket", "grpc"])
def test_recorded_cases(door, request):
    options = []
    if door != "in process":
        daemon = request.getfixturevalue("daemon")
        options = ["--server", daemon.server if door == "socket" else f"grpc://{daemon.grpc}"]
    paths = sorted(programs.CASES.glob("operators*.jsonl"))
    cases = [json.loads(line) for path in paths for line in path.read_text().splitlines()]
    requests = [{key: case[key] for key in ("op", "mesh", "inputs", "args")} for case in cases]
    answers = ask(requests, *options)
    assert len(cases) > 300
    for case, answer in zip(cases, answers, strict=True):
        mesh = Mesh(case["mesh"])
        got, expected = (
            [without_idle_axes(o, mesh) for o in x.get("outputs", [])] for x in (answer, case)
        )
        assert (code_of(answer), got) == (code_of(case), expected), case["id"]
        assert "local_shape" not in case or answer["local_shape"] == case["local_shape"]
    resolving = [asked | {"resolve": True, "rank": 1} for asked in requests]
    assert ask(resolving, *options) == ask(resolving)


def test_every_name_leads_to_its_own_row():
    names = [
        (name, row) for row in operator_table() for name in [row["name"], *row["aliases"].split()]
    ]
    assert len({name for name, _ in names}) == len(names)
    answers = ask([call(name, args={"no_such_argument": 1}) for name, _ in names])
    for (_, row), answer in zip(names, answers, strict=True):
        assert f" {row['name']} takes" in answer["error"]["message"]


HEADS = ("2x8x4x6 a,b,None,None", "2x2x4x6 a,b,None,None", "2x2x4x6 a,b,None,None")
ANSWERS = [
    (with_args(" SUM ", "4x4 a,b", Axis=1, keep_dims=True), "a,None;b:sum"),
    (with_args("sum", "4x4 a,b", dim=None), ";a:sum,b:sum"),
    (with_args("sum", "4x1 a,None;b:max", dim=1), "a;b:max"),
    (with_args("view", "5x2 a,None", shape=[10]) | {"mesh": "a=3"}, "a"),
    (with_args("view", "2x3 None,a", shape=[6]), "(2,a)"),
    (with_args("view", "0x8 None,a", shape=[0, 2, 4]), "None,a,None"),
    (with_args("view", "-1x-1x8 a,None,b", shape=[-1, 8]), "a,b"),
    (with_args("view", "-1x-1x8 a,None,b", shape=[6, 2, 4]), "a,b,None"),
    (with_args("view", "-1x4 a,None", shape=[6, 2, 2]), "a,None,None"),
    (with_args("flatten", "4x-1x8 None,a,None", end_dim=1), "(4,a),None"),
    (with_args("unflatten", "24 (3,a)", dim=0, sizes=[3, -1]), "None,a"),
    (with_args("cat", "4 a", "8 (2,a)"), "(3,a)"),
    (with_args("cat", "0", "4x4 a,None", "4x2 a,None", dim=1), "a,None"),
    (with_args("slice", "12 (3,a)", start=4), "(2,a)"),
    (with_args("repeat_interleave", "4 (a,b)", repeats=3), "(a,b)"),
    (with_args("add", "4 None;a:avg", "4"), "None;a:avg"),
    (with_args("mul", "4 None;a:sum", "4 None;b:sum"), "None;a:sum,b:sum"),
    (with_args("mul", "4 None;a:max", other=-2), "None;a:min"),
    (with_args("masked_fill", "4 None;a:max", "4", value="-inf"), "None;a:max"),
    (with_args("masked_fill", "4 a", "4 a", value="nan"), "a"),
    (with_args("to", "4 None;a:sum", dtype="torch.bfloat16"), "None;a:sum"),
    (with_args("linear", "4x8 a,b", "6x8 None,b", "6 None;b:sum"), "a,None;b:sum"),
    (with_args("sdpa", *HEADS, enable_gqa=True, is_causal=True), "a,b,None,None"),
    # More ranks than key heads: each key head stands on two ranks, which share its queries.
    (
        with_args("sdpa", "8x4x6 (a,b),None,None", *["2x4x6 a,None,None"] * 2, enable_gqa=True),
        "(a,b),None,None",
    ),
    (with_args("layer_norm", "4x8 a,None"), "a,None"),
    (with_args("silu", "4 a", inplace=False), "a"),
    (with_args("Scatter", *["4x4 a,None"] * 3, dim=1, reduce="none"), "a,None"),
    (with_args("custom", "4x6 a,b", rule="r(hg)->rh", sizes="g=3"), "a,b"),
    (with_args("custom", "4x6 a,b", rule="...c->...", reduce="max"), "a;b:max"),
    (call("t", "4x4 a,b", wanted=["b,a"]), "b,a"),
    (call("mm", "4x4 a,None", "4x4", wanted=["None,None;a:sum"]), "None,None;a:sum"),
    ({"op": "t", "mesh": "a=2,b=2", "inputs": [{"layout": "a,b"}]}, "b,a"),
]


@pytest.mark.parametrize(("asked", "layout"), ANSWERS, ids=[asked["op"] for asked, _ in ANSWERS])
def test_answers(asked, layout):
    assert layouts_of(*ask([asked])) == [layout]


TYPES = [("bf16", "f16"), ("bf16", "f32"), ("u8", "i8"), ("i32", "i64"), ("i64", "f16")]
TYPES += [("bool", "u8"), ("c64", "f32")]
TORCH_TYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "c64": torch.complex64,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "u8": torch.uint8,
    "bool": torch.bool,
}


def test_results_have_the_types_that_pytorch_gives():
    pairs = [pair for a, b in TYPES for pair in ((a, b), (b, a))]
    requests, expected = [], []
    for pair, shapes in itertools.product(pairs, [("4", "4"), ("4", ""), ("", "4")]):
        requests.append(call("add", *shapes))
        for operand, dtype in zip(requests[-1]["inputs"], pair, strict=True):
            operand["dtype"] = dtype
        tensors = (
            torch.ones(o["shape"], dtype=TORCH_TYPES[o["dtype"]]) for o in requests[-1]["inputs"]
        )
        expected.append(torch.add(*tensors).dtype)
    assert [TORCH_TYPES[answer["outputs"][0]["dtype"]] for answer in ask(requests)] == expected


def test_integers_become_reals_or_wider_integers_as_in_pytorch():
    requests = [with_args("exp", "4"), with_args("add", "4", other=0.5), with_args("sum", "4")]
    for asked in requests:
        asked["inputs"][0]["dtype"] = "i32"
    assert [answer["outputs"][0]["dtype"] for answer in ask(requests)] == ["f32", "f32", "i64"]


def test_the_magnitude_of_a_complex_number_is_real():
    asked = call("abs", "4")
    asked["inputs"][0]["dtype"] = "c64"
    assert ask([asked])[0]["outputs"][0]["dtype"] == "f32"


@pytest.mark.parametrize(
    ("source", "target", "passes"),
    [("i32", "i64", 1), ("u8", "u16", 0), ("i8", "u16", 0), ("i64", "i32", 0), ("f32", "f8", 0)],
)
def test_a_pending_sum_passes_a_cast_that_keeps_its_terms(source, target, passes):
    asked = with_args("to", "4 None;a:sum", dtype=target)
    asked["inputs"][0]["dtype"] = source
    assert code_of(*ask([asked])) == (None if passes else "FAILED_PRECONDITION")


def test_extents_that_differ_between_ranks_need_a_rank():
    asked = with_args("view", "3x4 a,None", shape=[3, 2, 2])
    answers = ask([asked, asked | {"rank": 0}, asked | {"rank": 3}])
    assert [answer["local_shape"] for answer in answers] == [[-1, 2, 2], [2, 2, 2], [1, 2, 2]]
    assert len({answer["fingerprint"] for answer in answers}) == 1


def test_fingerprints_follow_the_answer_and_not_the_names():
    same = [call("t", "4x4 a,b"), call("TExt", "4x4 x,y", mesh="x=2,y=2")]
    others = [call("t", "4x4 b,a"), call("t", "4x6 a,b"), call("t", "4x4 a,b", ranks=[1, 0, 2, 3])]
    prints = [answer["fingerprint"] for answer in ask(same + others)]
    assert prints[0] == prints[1]
    assert len(set(prints)) == 4


FIXUPS = [
    (
        call("embedding", "4 a", "9x8 b,None"),
        {"kind": "mask", "input": 0, "dim": 0, "axes": "b", "offset": 5, "size": 4},
    ),
    (
        call("linear", "4x8 None,(a,b)", "6x8 None,(a,b)", "6"),
        {"kind": "once", "input": 2, "axes": "a,b", "offset": 3},
    ),
    (call("mean", "3x4 a,b"), {"kind": "divide", "axes": "a,b", "size": 12}),
    (call("amax", "3 (a,b)"), {"kind": "identity", "axes": "a,b"}),
]


@pytest.mark.parametrize(("asked", "fixup"), FIXUPS, ids=[f["kind"] for _, f in FIXUPS])
def test_a_fixup_saves_a_move_and_needs_resolving(asked, fixup):
    resolving = asked | {"resolve": True}
    plain, for_all, for_one = ask([asked, resolving, resolving | {"rank": 3}])
    assert code_of(plain) == "FAILED_PRECONDITION"
    assert for_one["fixups"] == [fixup]
    assert for_one["cost"]["traffic"] == 0
    assert "offset" not in for_all["fixups"][0]


def test_a_padding_index_counts_from_the_start():
    [answer] = ask([call("embedding", "3", "8x4 a,None", args={"padding_idx": -1}, resolve=True)])
    assert answer["args"] == {"padding_idx": 7}


def test_a_mean_of_a_narrow_type_is_summed_in_a_wide_one():
    asked = call("mean", "99999 a", resolve=True)
    asked["inputs"][0]["dtype"] = "f16"
    [answer] = ask([asked])
    assert (answer["op"], answer["args"]["dtype"]) == ("sum", "float32")
    assert answer["outputs"][0]["dtype"] == "f16"


@pytest.mark.parametrize("door", ["in process", "socket"])
def test_the_largest_logit_is_found_without_moving_the_logits(door, request):
    options = ["--server", request.getfixturevalue("daemon").server] if door == "socket" else []
    asked = call("max", "8x32000 None,a", mesh="a=4", args={"dim": -1}, resolve=True, rank=1)
    [answer] = ask([asked], *options)
    offset, election = answer["fixups"]
    assert offset == {"kind": "offset", "dim": 1, "axes": "a", "offset": 8000, "size": 8000}
    assert [step["op"] for step in election["plan"]["steps"]] == ["all_reduce"]
    assert layouts_of(answer) == ["None", "None;a:min"]
    assert answer["cost"]["traffic"] == 2 * 6 * 4


def test_resolving_cuts_blocks_to_line_up_unless_they_are_turned_off():
    asked = call("chunk", "24 a", args={"chunks": 3}, resolve=True)
    blocked, plain = ask([asked, asked | {"blocks": False}])
    assert Layout.parse(layouts_of(blocked, "inputs")[0]).dims[0][0] == 3
    assert layouts_of(plain, "inputs") == ["None"]
    assert blocked["cost"]["traffic"] < plain["cost"]["traffic"]


def test_resolving_moves_the_narrower_type():
    asked = call("add", "8x8 a,None", "8x8 None,a", mesh="a=2", resolve=True)
    for narrow in (0, 1):
        asked["inputs"][narrow]["dtype"], asked["inputs"][1 - narrow]["dtype"] = "bf16", "f32"
        [answer] = ask([asked])
        assert ["plan" in operand for operand in answer["inputs"]] == [narrow == 0, narrow == 1]


def test_resolving_with_a_topology_spares_the_slow_links():
    # Either input could give up its axis, at the same traffic; only b's groups lie in one node.
    inputs = ["4096x4096 a,None", "4096x4096 b,None"]
    for layouts in (inputs, inputs[::-1]):
        flat, aware = ask(
            [call("add", *layouts, resolve=True, **more) for more in ({}, {"ranks_per_node": 2})]
        )
        assert flat["cost"]["traffic"] > 0
        assert aware["cost"]["inter_node_bytes"] == 0 < aware["cost"]["time_ns"]


def test_resolving_assumes_no_more_of_an_unknown_extent_than_the_layouts_do():
    [answer] = ask([call("softmax", "-1x8 None,a", resolve=True)])
    assert layouts_of(answer) == ["None,None"]


def test_many_axes_and_many_tensors_resolve():
    axes = [f"x{i}" for i in range(12)]
    mesh = ",".join(f"{axis}=2" for axis in axes)
    rows, columns = ",".join(axes[:6]), ",".join(axes[6:])
    wide = call("mm", *[f"4096x4096 ({rows}),({columns})"] * 2, mesh=mesh, resolve=True, rank=0)
    long = call("stack", *["4x4 a,b"] * 2000, "4x4 b,a", resolve=True)
    on_many_axes, of_many_tensors = ask([wide, long])
    assert on_many_axes["cost"]["traffic"] < 4096 * 4096 * 4 / 8
    assert sum("plan" in operand for operand in of_many_tensors["inputs"]) == 1


def test_the_most_pieces_are_answered():
    [answer] = ask([with_args("unbind", "16384x2 None,a")])
    assert layouts_of(answer) == ["a"] * 16384
