"""Workers' cached answers while schedulers' queries keep the bulk thread busy."""

import contextlib
import itertools
import threading

from harness import Row, benchmark, p99, within
from support import frames, stubs
from support.daemon import Daemon

AXES = ["dp", "cp", "tp", "None"]
IN_FLIGHT = 16


def matrix(number):
    """About 5,000 estimates, and a new shape each time so that no answer is cached."""
    triples = itertools.product(AXES, repeat=3)
    layouts = [",".join(t) for t in triples if all(t.count(axis) < 2 for axis in AXES[:3])]
    return stubs.load().EstimateRequest(
        mesh="dp=8,cp=4,tp=8",
        shape=[64 * number, 512, 512],
        from_layouts=layouts * 2,
        to_layouts=layouts * 2,
        matrix=True,
    )


@contextlib.contextmanager
def saturated(daemon):
    """Yields the replies so far."""
    replies, over = [], threading.Event()

    def keep_asking(connection):
        for number in itertools.count(IN_FLIGHT + 1):
            replies.append(connection.receive().code)
            if over.is_set():
                return
            connection.send(frames.frame(matrix(number)))

    with frames.Connection(daemon.socket) as connection:
        connection.send(b"".join(frames.frame(matrix(n + 1)) for n in range(IN_FLIGHT)))
        scheduler = threading.Thread(target=keep_asking, args=[connection])
        scheduler.start()
        yield replies
        over.set()
        scheduler.join()
    assert set(replies) == {0}


@benchmark
def under_bulk_load(bench):
    """Nothing is pinned. The two states alternate, so that both meet the same machine."""
    request = stubs.load().PlanRequest(
        mesh="dp=4,tp=8", shape=[4096, 4096], from_layout="dp,tp", to_layout="dp,None", rank=3
    )
    (bench.scratch / "request").write_bytes(frames.frame(request))
    quiet, busy, queries = [], [], 0
    with Daemon() as daemon:
        with frames.Connection(daemon.socket) as connection:
            reply_bytes = frames.HEADER.size + len(connection.ask(request).body)
        arguments = daemon.socket, bench.scratch / "request", reply_bytes, 20_000
        for _ in range(bench.size(3, 10)):
            quiet += bench.driver("socket", "ask", *arguments)
            with saturated(daemon) as replies:
                busy += bench.driver("socket", "ask", *arguments)
            queries += len(replies)
    name, note = "socket, cached, p99 under bulk load", f"{queries} cost matrices meanwhile"
    yield Row(name, "s", busy, quiet, "no load", within(2), summary=p99, note=note)
