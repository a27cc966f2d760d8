"""`meshplan plan --save` and `meshplan check`."""

import json
import shlex
from pathlib import Path

import pytest

KEPT = Path(__file__).parent / "fixtures" / "plan-v1.json"
MOVES = [
    "--mesh a=2,b=2 --shape 4,4 --from a,b --to b,a --steps collective",
    "--mesh a=2,b=3 --shape 6,6 --from a,b --to b,a --rank 1 --boxes",
    "--mesh a=2,b=2 --ranks 9,4,7,0 --shape 5,3 --from 'None,b;a:max' --to '(b,a),None'",
    "--mesh a=2,b=2 --from '(a,b),None' --to None,a --steps classic",
    "--mesh tp=2 --shape 12,2 --from '(3,tp),None' --to None,None --ranks-per-node 1",
    "--mesh a=3 --shape 10 --from a --to b --to-mesh b=2 --to-ranks 2,8",
    "--mesh a=2 --shape '' --from ';a:sum' --to ''",
]


@pytest.mark.parametrize("move", MOVES)
def test_a_saved_plan_passes_at_the_cost_that_it_states(cli, move):
    stated = cli.json("plan", *shlex.split(move), "--save", "plan.json")["cost"]
    assert cli.json("check", "plan.json") == {k: stated[k] for k in ("traffic", "peak", "rounds")}


def test_version_1_is_still_read_however_it_was_saved(cli, saved_as):
    file = cli.write("plan.json", saved_as(KEPT.read_text()))
    assert cli.json("check", file) == {"traffic": 6, "peak": 4, "rounds": 3}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("[[0, 2], [1, 3]]", "[[2, 0], [1, 3]]", "rank"),
        ('"reduce": "sum"', '"reduce": "max"', "steps[0]"),
        ('"to": "None,b"', '"to": "b,None"', "rank"),
        ("[[0, 2], [1, 3]]", "[[0, 2], [1]]", "steps[0].groups[1]: expected 2 numbers, got 1"),
        ('"op": "permute"', '"op": "shuffle"', 'steps[1].op: no step is called "shuffle"'),
        ('"size": [2, 1]', '"size": [2]', "steps[2].transfers[0].size: expected 2 numbers"),
        ('"0": [', '"zero": [', 'steps[2].shapes: the key "zero" is no rank'),
        ('"from": "None,b;', '"from": "None,c;', "request: from"),
        ('"version": 1', '"novelty": 1, "version": 2', "reads version 1, not 2"),
        ('"version": 1,', "", '"version" is missing'),
        ('"steps": [', '"steps": [,', "not JSON at line 5"),
    ],
)
def test_a_wrong_or_broken_plan_is_refused(cli, old, new, cause):
    text = KEPT.read_text()
    assert old in text
    assert cause in cli.refusal("check", cli.write("plan.json", text.replace(old, new).encode()))


def test_an_answer_is_no_saved_plan(cli):
    answer = cli("plan", *shlex.split(MOVES[0]), "--json")
    assert "--save" in cli.refusal("check", "-", stdin=answer)


def test_a_refused_request_leaves_an_earlier_file_alone(cli):
    cli.write("plan.json", {"kept": True})
    cli.refusal("plan", *shlex.split(MOVES[0]), "--to", "c,a", "--save", "plan.json")
    assert json.loads((cli.directory / "plan.json").read_text()) == {"kept": True}
