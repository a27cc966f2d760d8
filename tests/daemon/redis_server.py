"""A real store on loopback, to stop, freeze and tamper with."""

import contextlib
import signal
import socket
import subprocess

from kit import tool
from support.waiting import wait_until


class Redis:
    def __init__(self, directory, *flags):
        # Bound but not listening: it keeps the port ours while the server is stopped.
        self.reservation = socket.socket()
        self.reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.reservation.bind(("127.0.0.1", 0))
        self.port = self.reservation.getsockname()[1]
        self.url = f"redis://127.0.0.1:{self.port}"
        self.command = [tool("redis-server"), "--bind", "127.0.0.1", "--port", str(self.port)]
        self.command += ["--save", "", "--dir", str(directory), *flags]
        self.start()

    def start(self):
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        wait_until(is_listening, "the store")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def close(self):
        self.stop()
        self.reservation.close()

    @contextlib.contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        yield
        self.process.send_signal(signal.SIGCONT)

    def run(self, *command, last=None):
        """The raw reply. `last` is a final argument of any bytes."""
        client = [tool("redis-cli"), "-h", "127.0.0.1", "-p", str(self.port), "--raw"]
        client += ["-x"] if last is not None else []
        return subprocess.check_output([*client, *command], input=last or b"")[:-1]

    def entries(self):
        return self.run("keys", "*").decode().split()
