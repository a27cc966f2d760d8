"""What the daemon's tests share: requests, ways to ask, and ways to look."""

import contextlib
import ctypes
import http.client
import json
import mmap
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import grpc
import pytest
from support import frames, programs, stubs
from support.frames import Connection, Reply
from support.waiting import PATIENCE_S, wait_until

pb = stubs.load()

OK, CANCELLED, INVALID_ARGUMENT, DEADLINE_EXCEEDED, NOT_FOUND = 0, 1, 3, 4, 5
RESOURCE_EXHAUSTED, FAILED_PRECONDITION, UNIMPLEMENTED, UNAVAILABLE = 8, 9, 12, 14
KIB, MIB = 1 << 10, 1 << 20
SANITIZED = "MESHPLAN_SANITIZE:STRING=\n" not in (programs.BUILD / "CMakeCache.txt").read_text()

both_doors = pytest.mark.parametrize("door", ["socket", "grpc"])
unless_sanitized = pytest.mark.skipif(SANITIZED, reason="sanitizers use memory of their own")


def tool(name):
    path = shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent)
    return path or pytest.skip(f"{name} is not installed")


def unshare(*flags):
    """A wrapper that runs a daemon in namespaces of its own."""
    wrapper = [tool("unshare"), "--user", *flags]
    if subprocess.run([*wrapper, "true"], capture_output=True).returncode:
        pytest.skip("user namespaces are not allowed here")
    return wrapper


def plan(rows=8, **fields):
    """Answered on the spot. Each multiple of two for `rows` makes another request."""
    defaults = {"mesh": "dp=2,tp=2", "from_layout": "dp,tp", "to_layout": "dp,None", "rank": 3}
    return pb.PlanRequest(**defaults | {"shape": [rows, 8]} | fields)


def model(rows=64, tensors=1):
    tensor = {"shape": [rows, 8], "mesh": "train", "from_layout": "tp,None"}
    tensor |= {"to_mesh": "infer", "to_layout": "None,tp"}
    meshes = [{"name": "train", "mesh": "tp=4"}]
    meshes += [{"name": "infer", "mesh": "tp=4", "ranks": {"values": [4, 5, 6, 7]}}]
    return pb.Model(meshes=meshes, tensors=[tensor] * tensors)


def transfer(rows=64, tensors=1, rank=4):
    """Answered by a thread of the workers' pool."""
    return pb.TransferRequest(model=model(rows, tensors), rank=rank)


def estimate(rows=8):
    """Answered by a thread of the bulk pool."""
    layouts = ["dp,tp", "tp,dp", "None,None"]
    return pb.EstimateRequest(
        mesh="dp=2,tp=2", shape=[rows, 8], from_layouts=layouts, to_layouts=layouts, matrix=True
    )


def all_groups(ranks):
    """An answer of about three bytes a rank."""
    return pb.GroupsRequest(mesh=f"a={ranks // 2},b=2", axes="b")


def padded(request, size):
    """The same request in exactly `size` bytes: a text is given twice, and the last one counts."""

    def field(number, content):
        five_byte_length = [len(content) >> 7 * i & 127 | (128 if i < 4 else 0) for i in range(5)]
        return bytes([number << 3 | 2, *five_byte_length]) + content

    def with_padding(length):
        body = request.SerializeToString()
        if isinstance(request, pb.TransferRequest):  # into the model, a topology's preset
            return body + field(3, field(3, field(3, b"x" * length) + field(3, b"")))
        number = 3 if isinstance(request, pb.PlanRequest) else 1
        return field(number, b"x" * length) + field(number, b"") + body

    return with_padding(size - len(with_padding(0)))


def channel(daemon, credentials=None):
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    options += [("grpc.max_receive_message_length", -1)]
    if credentials:
        return grpc.secure_channel(daemon.grpc, credentials, options)
    return grpc.insecure_channel(daemon.grpc, options)


def start_call(line, request, body=None, timeout=PATIENCE_S, **options):
    call = line.unary_unary(f"/meshplan.v1.PlannerService/{frames.method_of(request)}")
    return call.future(request.SerializeToString() if body is None else body, timeout, **options)


def reply_of(call):
    code = call.code().value[0]
    return Reply(0, code, call.result() if code == OK else call.details().encode())


def ask(daemon, request, door="socket", body=None):
    """On a new connection. `body` goes in place of the request's own bytes."""
    if door == "grpc":
        with channel(daemon) as line:
            return reply_of(start_call(line, request, body))
    body = request.SerializeToString() if body is None else body
    with Connection(daemon.socket) as connection:
        connection.send(frames.header(frames.method_of(request), len(body)) + body)
        return connection.receive()


def answer(daemon, request, door="socket"):
    reply = ask(daemon, request, door)
    assert reply.code == OK, reply.body
    return getattr(pb, f"{frames.method_of(request)}Response").FromString(reply.body)


def assert_refused(reply, code, *words):
    assert reply.code == code, reply.body[:200]
    for word in words:
        assert word in reply.body.decode()


def fetch(daemon, path, method="GET"):
    with contextlib.closing(http.client.HTTPConnection(daemon.metrics, timeout=PATIENCE_S)) as web:
        web.request(method, path)
        response = web.getresponse()
        return response.status, response.read().decode()


def metric(daemon, name, **labels):
    """The sum of the samples that have these labels."""
    samples = (line.rsplit(" ", 1) for line in fetch(daemon, "/metrics")[1].splitlines())
    return sum(
        float(value)
        for series, value in samples
        if series.partition("{")[0] == f"meshplan_{name}"
        and all(f'{label}="{text}"' in series for label, text in labels.items())
    )


def wait_for_metric(daemon, name, value, **labels):
    wait_until(lambda: metric(daemon, name, **labels) == value, f"{name} {labels} to be {value}")


def run_daemon(*flags, env=None):
    """For a daemon that is expected to end by itself."""
    command = [programs.find("meshpland"), *map(str, flags)]
    env = {name: value for name, value in os.environ.items() if "SAN_" in name} | (env or {})
    return subprocess.run(command, env=env, text=True, capture_output=True, timeout=PATIENCE_S)


def tcp_connect(address):
    return socket.create_connection(tuple(address.rsplit(":", 1)), PATIENCE_S)


class Rig(ctypes.Structure):
    """The controls of meshpland_rigged; see rig.c."""

    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in ("hold_workers", "hold_bulk", "passes", "held", "countdown")
    )

    @classmethod
    def create(cls, path):
        path.write_bytes(bytes(ctypes.sizeof(cls)))
        with path.open("r+b") as file:
            rig = cls.from_buffer(mmap.mmap(file.fileno(), 0))
        rig.options = {"program": programs.find("meshpland_rigged"), "env": {"RIG": str(path)}}
        return rig

    def wait_for_held(self, count):
        wait_until(lambda: self.held == count, f"{count} threads to be held")


class Load:
    """A worker that checks every answer; see load.c."""

    def __init__(self, daemon, mode, variety, count=1 << 60):
        command = [programs.find("daemon_load"), daemon.socket, mode, str(variety), str(count)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.__exit__(*exception)

    def is_running(self):
        return self.process.poll() is None

    def stop(self):
        """Its counters."""
        output, _ = self.process.communicate(timeout=PATIENCE_S)
        assert self.process.returncode == 0, "the worker got a wrong answer"
        return json.loads(output)

    def finish(self):
        self.process.wait()
        return self.stop()
