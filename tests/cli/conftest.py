"""The command as its users run it."""

import json
import os
import subprocess

import pytest


class Command:
    """Runs in a directory of its own, where the default socket lies too."""

    def __init__(self, program, directory):
        self.program, self.directory = program, directory
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("MESHPLAN_")}
        self.env["MESHPLAN_SOCKET"] = str(directory / "absent")

    def run(self, *words, stdin=b"", env=None):
        done = subprocess.run(
            [self.program, *map(str, words)],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            cwd=self.directory,
            env=self.env | (env or {}),
        )
        assert done.returncode in (0, 1, 2), done.stderr
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        return done

    def __call__(self, *words, **options):
        done = self.run(*words, **options)
        assert done.returncode == 0, done.stderr + done.stdout[:1000]
        return done.stdout

    def json(self, *words, **options):
        return json.loads(self(*words, "--json", **options))

    def refusal(self, *words, status=1, **options):
        done = self.run(*words, **options)
        assert (done.returncode, done.stdout) == (status, ""), done.stderr
        return done.stderr

    def batch(self, requests, *flags):
        """Requests are objects, or lines as they stand."""
        lines = (r if isinstance(r, bytes) else json.dumps(r).encode() for r in requests)
        done = self.run(*flags, "batch", stdin=b"\n".join(lines))
        answers = [json.loads(line) for line in done.stdout.split("\n")[:-1]]
        assert len(answers) == len(requests), done.stderr
        assert done.returncode == any("error" in answer for answer in answers)
        return answers

    def write(self, name, content):
        path = self.directory / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return name


@pytest.fixture
def cli(meshplan, tmp_path):
    return Command(meshplan, tmp_path)


@pytest.fixture(params=["socket", "grpc"])
def door(request, daemon):
    return daemon.server if request.param == "socket" else f"grpc://{daemon.grpc}"


@pytest.fixture(params=["crlf", "cr", "bom", "utf-16-le", "utf-16-be", "blank", "no-end"])
def saved_as(request):
    """Turns clean text into the bytes that some editor or shell would save."""
    return {
        "crlf": lambda text: text.replace("\n", "\r\n").encode(),
        "cr": lambda text: ("// a note\n" + text).replace("\n", "\r").encode(),
        "bom": lambda text: text.encode("utf-8-sig"),
        "utf-16-le": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
        "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
        "blank": lambda text: (
            "\n \t\n// a note\n # another\n" + text.replace("\n", " \n\n  ")
        ).encode(),
        "no-end": lambda text: text.rstrip().encode(),
    }[request.param]
