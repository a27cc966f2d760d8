import contextlib
import os

import pytest
from kit import Rig
from redis_server import Redis
from support.frames import Connection

# gRPC is not built with ThreadSanitizer, which therefore cannot see how it synchronises.
os.environ.setdefault("TSAN_OPTIONS", "ignore_noninstrumented_modules=1")


@pytest.fixture
def start_daemon(start_daemon):
    """With both doors and metrics, unless told otherwise."""
    defaults = {"grpc": True, "metrics": True}
    return lambda *flags, **options: start_daemon(*flags, **defaults | options)


@pytest.fixture
def rig(tmp_path):
    return Rig.create(tmp_path / "rig")


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        yield lambda daemon: stack.enter_context(Connection(daemon.socket))


@pytest.fixture
def start_redis(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *flags: stack.enter_context(contextlib.closing(Redis(tmp_path, *flags)))
