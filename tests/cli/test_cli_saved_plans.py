"""`meshplan plan --save` and `meshplan check`."""

import json
import os
import resource
import shlex
import signal
import subprocess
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


def test_words_may_have_capitals_and_spaces(cli):
    text = KEPT.read_text().replace('"sum"', '" Sum "').replace('"permute"', '"PERMUTE "')
    assert cli("check", "-", stdin=text) == cli("check", KEPT)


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


LONG = shlex.split("plan --mesh a=32,b=16 --shape 32,32 --from a,b --to b,a")


def test_a_full_disk_leaves_an_earlier_file_alone(cli):
    def allow_small_files_only():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    kept = cli.directory / cli.write("kept/plan.json", {"kept": True})
    words = [cli.program, *LONG, "--save", kept]
    done = subprocess.run(words, capture_output=True, preexec_fn=allow_small_files_only)
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"plan.json: File too large" in done.stderr
    assert [json.loads(path.read_text()) for path in kept.parent.iterdir()] == [{"kept": True}]
    assert "No space left" in cli.refusal(*LONG, "--save", "/dev/full")


def test_a_plan_is_saved_though_nobody_reads_the_answer(cli):
    reading, writing = os.pipe()
    os.close(reading)
    words = [cli.program, *LONG, "--json", "--save", cli.directory / "plan.json"]
    subprocess.run(words, stdout=writing, env=cli.env)
    os.close(writing)
    assert cli.json("check", "plan.json")["rounds"] == 1


def test_saving_again_keeps_links_and_modes(cli):
    target, link = cli.directory / cli.write("target.json", {}), cli.directory / "link.json"
    target.chmod(0o640)
    link.symlink_to(target)
    cli(*LONG, "--save", link)
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o640
    assert target.read_text() == cli(*LONG, "--save", "-")
