"""The real daemon on a private socket."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from support import programs
from support.waiting import PATIENCE_S, wait_until


def resident_bytes(pid, field="VmRSS"):
    """A live process's memory; VmHWM is its peak."""
    status = Path(f"/proc/{pid}/status").read_text()
    return 1024 * int(status.split(f"{field}:")[1].split()[0])


class Daemon:
    """Ready inside `with`; on leaving, a daemon that was not killed must stop cleanly.

    `socket` is its path and `server` the same for `meshplan --server`. With `grpc` or `metrics`
    those attributes are HOST:PORT, on a free port of each start. `wrapper` is a command to run
    it under, such as prlimit.
    """

    def __init__(
        self, *flags, grpc=False, metrics=False, socket=None, env=None, program=None, wrapper=()
    ):
        # pytest's own directories can be too long for a socket's path.
        self.directory = Path(tempfile.mkdtemp(prefix="meshplan-"))
        self.socket = str(socket or self.directory / "socket")
        self.server = f"unix:{self.socket}"
        self.log_path = self.directory / "log"
        self.command = [*wrapper, program or programs.find("meshpland"), "--socket", self.socket]
        self.command += ["--grpc", "127.0.0.1:0"] if grpc else []
        self.command += ["--metrics", "127.0.0.1:0"] if metrics else []
        self.command += map(str, flags)
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("MESHPLAN_")}
        self.env = inherited | (env or {})
        self.process = self.grpc = self.metrics = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self._discard()
            raise

    def __exit__(self, *exception):
        try:
            if self.process:
                self.stop()
        finally:
            self._discard()

    def _discard(self):
        if self.process:
            self.kill()
        shutil.rmtree(self.directory)

    def start(self):
        """Also starts it again, on the same socket, after `stop` or `kill`."""
        with self.log_path.open("w") as log:
            self.process = subprocess.Popen(
                self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=self.env
            )
        ready = self.wait_for("ready")
        self.grpc, self.metrics = ready.get("grpc"), ready.get("metrics")
        return self

    def stop(self):
        self.process.terminate()
        status = self.process.wait(PATIENCE_S)
        self.process = None
        assert status == 0, f"meshpland exited with {status}:\n{self.log()}"

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process = None

    def log(self):
        return self.log_path.read_text()

    def events(self, name):
        whole_lines = self.log().split("\n")[:-1]
        records = (json.loads(line) for line in whole_lines if line.startswith("{"))
        return [record for record in records if record["event"] == name]

    def wait_for(self, event):
        def logged():
            exited = self.process.poll() is not None
            found = self.events(event)
            assert found or not exited, f"meshpland exited:\n{self.log()}"
            return found

        return wait_until(logged, f"meshpland to log {event}")[0]

    def memory_bytes(self, field="VmRSS"):
        return resident_bytes(self.process.pid, field)

    def descriptors(self):
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))
