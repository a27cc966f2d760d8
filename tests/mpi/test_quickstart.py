"""The quickstart and its workers, as a newcomer runs them."""

import os
import re
import subprocess

import pytest
from support.programs import BUILD, ROOT

pytestmark = pytest.mark.skipif(not (BUILD / "bin/mpi_worker").exists(), reason="built without MPI")


def run(*command, **environment):
    # Open MPI leaks memory of its own.
    environment = os.environ | {"ASAN_OPTIONS": "detect_leaks=0"} | environment
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def workers(count, socket):
    launcher = ROOT / "deploy/local-mpirun.sh"
    return run(launcher, str(count), BUILD / "bin/mpi_worker", MESHPLAN_SOCKET=str(socket))


def test_eight_workers_run_the_daemons_plans_at_the_floor():
    done = run(ROOT / "deploy/quickstart.sh", MESHPLAN_BUILD=str(BUILD))
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("1.00 x the floor") == 8
    assert len(re.findall(r"cold in \d+ us; cached in \d+ us by the daemon", done.stdout)) == 8
    assert "8 of 8 layout changes came out exact" in done.stdout
    assert int(re.search(r"The daemon gave them (\d+) answers", done.stdout)[1]) >= 8


def test_workers_need_no_daemon(tmp_path):
    done = workers(8, tmp_path / "absent")
    assert done.returncode == 0, done.stderr
    assert "8 of 8 layout changes came out exact" in done.stdout
    assert "The daemon gave them 0 answers" in done.stdout
    assert "by the daemon" not in done.stdout


def test_another_number_of_workers_is_refused(tmp_path):
    done = workers(1, tmp_path / "absent")
    assert done.returncode != 0
    assert "start 8 of these, not 1" in done.stderr
