"""The wrapper that gives each node of a job its daemon."""

import os
import signal
import subprocess
from pathlib import Path

from support.programs import BUILD, ROOT

WRAPPER = ROOT / "deploy/with-meshpland.sh"
ENVIRONMENT = os.environ | {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}


def start(script, **variables):
    options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    return subprocess.Popen([WRAPPER, "bash", "-c", script], env=ENVIRONMENT | variables, **options)


def assert_nothing_is_left(job, socket):
    assert not Path(socket.strip()).parent.exists()
    assert subprocess.run(["pgrep", "--session", str(job.pid)]).returncode == 1


def test_the_command_has_a_daemon_and_gives_the_exit_status():
    job = start('meshplan health >&2 && echo "$MESHPLAN_SOCKET" && exit 7')
    socket, _ = job.communicate()
    assert job.returncode == 7
    assert_nothing_is_left(job, socket)


def test_a_cancelled_job_finishes_its_clean_up():
    job = start(
        "trap 'echo saved; exit 3' TERM; echo $MESHPLAN_SOCKET; while sleep 0.1; do :; done"
    )
    socket = job.stdout.readline()
    os.killpg(job.pid, signal.SIGTERM)
    assert job.communicate()[0] == "saved\n"
    assert job.returncode == 3
    assert_nothing_is_left(job, socket)


def test_a_daemon_that_cannot_start_fails_the_job():
    job = start("echo started", MESHPLAN_CACHE_BYTES="plenty")
    assert job.communicate()[0] == ""
    assert job.returncode == 1
