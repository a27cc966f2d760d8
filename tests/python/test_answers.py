"""The extension fills named tuples by position. Here each field is held to the command's JSON."""

import json
import pickle
from collections.abc import Sequence

import meshplan as mp
import pytest
from meshplan import Layout, Mesh
from support import programs

RENAMED = {"src": "from", "dst": "to", "moved_from": "from"}
NOT_IN_PYTHON = {"id", "pattern", "member"}


def is_list(value):
    return isinstance(value, Sequence) and not isinstance(value, str)


def as_json(value):
    """Without the fields that are empty, as `without_empty` leaves the command's answer."""
    if isinstance(value, Layout):
        return str(value)
    if isinstance(value, mp.Pieces):
        boxes = [{"offset": o, "size": n} for o, n in zip(value.offsets, value.sizes, strict=True)]
        listed = value.members != tuple(range(len(value.members)))
        fields = {"elements": value.elements, "shape": value.shape, "boxes": boxes}
        return as_json(fields | {"members": listed and value.members})
    if isinstance(value, mp.Cut):
        return as_json(value._asdict() | {"blocks": value.blocks > 1 and value.blocks})
    if hasattr(value, "_asdict"):
        return as_json({RENAMED.get(name, name): v for name, v in value._asdict().items()})
    if isinstance(value, dict):
        return {str(name): as_json(v) for name, v in value.items() if as_json(v)}
    return [as_json(each) for each in value] if is_list(value) else value


def without_empty(value):
    if isinstance(value, dict):
        if value.get("members") == list(range(len(value.get("elements", ())))):
            del value["members"]
        kept = {name: without_empty(v) for name, v in value.items() if name not in NOT_IN_PYTHON}
        return {name: v for name, v in kept.items() if v}
    return [without_empty(each) for each in value] if isinstance(value, list) else value


def cases(name, fields, every=1):
    lines = (programs.CASES / f"{name}.jsonl").read_text().splitlines()[::every]
    return [{k: v for k, v in json.loads(line).items() if k in fields} for line in lines]


@pytest.mark.parametrize(("name", "every"), [("llm", 3), ("meshes_and_blocks", 1), ("uneven", 7)])
@pytest.mark.parametrize("options", [{}, {"steps": "collective"}, {"topology": mp.Topology(2)}])
def test_plans(name, every, options, batch):
    keys = {"ranks_per_node": 2} if "topology" in options else options
    fields = ("mesh", "ranks", "to_mesh", "to_ranks", "shape", "from", "to")
    for request in cases(name, fields, every):
        mesh = to_mesh = Mesh(request["mesh"], request.get("ranks"))
        if "to_mesh" in request or "to_ranks" in request:
            to_mesh = Mesh(request.get("to_mesh", request["mesh"]), request.get("to_ranks"))
        move = Layout(mesh, request["from"]), Layout(to_mesh, request["to"]), request["shape"]
        ranks = [to_mesh.ranks[-1]] + ([None] if len(mesh.ranks) <= 64 else [])
        lines = [request | keys | {"rank": rank, "boxes": True} for rank in ranks]
        for rank, answer in zip(ranks, batch(lines), strict=True):
            if "error" in answer:
                with pytest.raises(mp.FailedPreconditionError):
                    mp.plan(*move, rank=rank, **options)
            else:
                assert as_json(mp.plan(*move, rank=rank, **options)) == without_empty(answer)


@pytest.mark.parametrize("steps", ["any", "collective"])
def test_long_lists_outlive_their_client(steps, batch):
    mesh = Mesh("a=70,b=2")
    request = {"mesh": str(mesh), "from": "(a,b),None", "to": "b,a", "shape": [283, 140]}
    (answer,) = batch([request | {"rank": 3, "boxes": True, "steps": steps}])
    found = mp.plan(
        Layout(mesh, "(a,b),None"), Layout(mesh, "b,a"), [283, 140], rank=3, steps=steps
    )
    mp.connect(mode="in_process")
    assert any(step.send and len(step.send.elements) >= 70 for step in found.steps)
    assert as_json(found) == without_empty(answer)
    assert pickle.loads(pickle.dumps(found)) == found


def test_inferences(batch):
    requests = cases("operators", ("op", "mesh", "inputs", "args"), 3)
    requests += [
        {"op": op, "mesh": "a=2,b=2", "args": args}
        | {"inputs": [{"shape": shape, "layout": layout} for shape, layout in inputs]}
        for op, args, inputs in [
            ("argmax", {"dim": 1}, [([64, 64], "a,b")]),
            ("embedding", {}, [([4], "None"), ([512, 4], "b,None")]),
            ("pad", {"pad": [1, 1], "value": 0.5, "mode": "constant"}, [([4, 4], "a,None")]),
        ]
    ]
    asking = {"rank": 1, "resolve": True}
    answers = batch([request | asking | {"boxes": True} for request in requests])
    assert any(answer.get("fixups") for answer in answers)
    for request, answer in zip(requests, answers, strict=True):
        if "error" not in answer:
            mesh = Mesh(request["mesh"])
            inputs = [(Layout(mesh, each["layout"]), each["shape"]) for each in request["inputs"]]
            found = mp.infer(request["op"], *inputs, **asking, **request.get("args", {}))
            answer.pop("local_shape", None)
            assert as_json(found) == without_empty(answer)
            assert pickle.loads(pickle.dumps(found)) == found


def model():
    held, wanted = Mesh("dp=2,tp=2"), Mesh("dp=3,tp=2", range(4, 10))
    rows, columns = Layout(held, "(tp,dp),None"), Layout(wanted, "None,tp")
    weights = [mp.Weight(f"w{layer}", [8, 6], "bf16", rows, columns) for layer in range(40)]
    weights += [
        mp.Weight("bias", [5], "f32", Layout(held, "dp"), Layout(wanted, "None")),
        mp.Weight("head", [8, 6], "bf16", None, Layout(wanted, "tp,None"), tied_to="w0"),
    ]
    return mp.Manifest(weights, mp.Topology(2), max_round_bytes=256)


@pytest.mark.parametrize("rank", [None, 1, 7])
def test_transfers(rank, tmp_path, batch):
    model().save(tmp_path / "model.json")
    request = json.loads((tmp_path / "model.json").read_text()) | {"rank": rank}
    (answer,), found = batch([request]), mp.transfer(model(), rank=rank)

    def boxes(message):
        for copy in message.copies:
            for written, read in zip(copy.weights, copy.src_weights, strict=True):
                place = {k: list(getattr(copy, k)) for k in ("src_offset", "dst_offset", "size")}
                yield (
                    {"tensor": written, "from": message.src, "to": message.dst, **place}
                    | ({"relay": True} if copy.relay else {})
                    | ({"src_tensor": read} if read != written else {})
                )

    assert (found.fingerprint, found.cost._asdict()) == (answer["fingerprint"], answer["cost"])
    assert [[box for m in each for box in boxes(m)] for each in found.rounds] == answer["rounds"]
    assert (found.rounds[-1], found.rounds[1:]) == (list(found.rounds)[-1], (*found.rounds,)[1:])
    assert pickle.loads(pickle.dumps(found)) == found


def test_messages_count_the_bytes_that_the_cost_does():
    found = mp.transfer(model())
    assert sum(m.nbytes for each in found.rounds for m in each) == sum(found.cost[:3])
