"""Answers through the daemon's two doors, and from the client's cache.

Round trips are measured with both ends on one core. Across cores, waking the other end takes
several times as long as any of these servers.
"""

import contextlib
import dataclasses
import hashlib
import itertools
import os
import socket
import subprocess

import cases
from harness import ROOT, Row, at_most, benchmark, cpu_seconds, times_better, within
from support import frames, stubs
from support.daemon import Daemon
from support.waiting import wait_until

BATCH = 64
CLIENT_BATCH = 128  # what mp_client_batch sends at once
TURNS = 10
# A stock client is slower than either server, so with one they sleep and wake every few calls.
LOADING_CLIENTS = 4


def use_one_core():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def saved(bench, name, data):
    (bench.scratch / name).write_bytes(data)
    return bench.scratch / name


@dataclasses.dataclass
class Exchange:
    request: bytes  # a PlanRequest
    answer: bytes  # a PlanResponse


def frame(body):
    return frames.header("Plan", len(body)) + body


def cached_exchanges(bench, daemon, count=BATCH):
    """A batch of requests that the daemon has now answered, from the shortest answer up."""
    exchanges = []
    with frames.Connection(daemon.socket) as connection:
        for case in cases.draw(bench.random(), cases.SMALL_MESHES, count):
            fields = case.request()
            fields["from_layout"], fields["to_layout"] = fields.pop("from"), fields.pop("to")
            request = stubs.load().PlanRequest(**fields)
            reply = connection.ask(request)
            assert reply.code == 0, reply.body
            exchanges.append(Exchange(request.SerializeToString(), reply.body))
    return sorted(exchanges, key=lambda exchange: len(exchange.answer))


def in_turns(ours, theirs):
    """The samples of both, taken in turns so that both meet the same machine."""
    turns = [(ours(), theirs()) for _ in range(TURNS)]
    return [list(itertools.chain(*side)) for side in zip(*turns, strict=True)]


def round_trips(bench, path, requests, replies, count):
    file = saved(bench, "requests", b"".join(requests))
    return bench.driver("socket", "ask", path, file, sum(map(len, replies)), count)


def daemon_round_trips(bench, daemon, exchanges, count):
    requests, replies = zip(*((frame(e.request), frame(e.answer)) for e in exchanges), strict=True)
    return round_trips(bench, daemon.socket, requests, replies, count)


def sizes(exchanges):
    out, back = (
        sum(map(len, side)) for side in zip(*map(dataclasses.astuple, exchanges), strict=True)
    )
    return f"{out // len(exchanges)} bytes out and {back // len(exchanges)} back"


@benchmark
def beside_echo(bench):
    use_one_core()
    count, path = bench.size(5_000, 30_000), bench.scratch / "echo"

    def echo_round_trips():
        request, reply = frame(typical.request), frame(typical.answer)
        arguments = "echo", path, saved(bench, "request", request), len(reply), count
        path.unlink(missing_ok=True)
        with running(bench.program("bench_socket"), *arguments) as echo:
            echo.stdout.readline()
            return round_trips(bench, path, [request], [reply], count)

    with Daemon() as daemon:
        typical = cached_exchanges(bench, daemon)[BATCH // 2]
        ours, theirs = in_turns(
            lambda: daemon_round_trips(bench, daemon, [typical], count), echo_round_trips
        )
    yield Row("socket, cached", "s", ours, theirs, "bare echo", within(1.5), note=sizes([typical]))


def redis_bulk(data):
    return b"$%d\r\n%s\r\n" % (len(data), data)


@benchmark
def beside_redis(bench):
    use_one_core()
    for batch in (BATCH, CLIENT_BATCH):
        yield batches_beside_redis(bench, batch)


def batches_beside_redis(bench, batch):
    count, path = bench.size(1_000, 5_000), bench.scratch / f"redis-{batch}"
    redis = running("redis-server", "--port", 0, "--unixsocket", path, "--save", "")
    with Daemon() as daemon, redis:
        exchanges = cached_exchanges(bench, daemon, batch)
        keys = [redis_bulk(hashlib.sha256(e.request).digest()) for e in exchanges]
        values = [redis_bulk(e.answer) for e in exchanges]
        sets = [b"*3\r\n$3\r\nSET\r\n" + k + v for k, v in zip(keys, values, strict=True)]
        gets = [b"*2\r\n$3\r\nGET\r\n" + key for key in keys]
        with socket.socket(socket.AF_UNIX) as probe:
            wait_until(lambda: probe.connect_ex(str(path)) == 0, "Redis")
        round_trips(bench, path, sets, [b"+OK\r\n"] * batch, 1)
        ours, theirs = in_turns(
            lambda: daemon_round_trips(bench, daemon, exchanges, count),
            lambda: round_trips(bench, path, gets, values, count),
        )
    ours, theirs = ([batch / time for time in side] for side in (ours, theirs))
    name, note = f"socket, cached, {batch} at a time", sizes(exchanges)
    return Row(name, "/s", ours, theirs, "Redis GET", times_better(2), note=note)


def build_stock_grpc(bench):
    source, build = ROOT / "tests/bench/peers/grpc", bench.build / "stock-grpc"
    for arguments in (
        ["-S", source, "-B", build, "-G", "Ninja", "-DCMAKE_BUILD_TYPE=Release"],
        ["--build", build],
    ):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)
    return build / "stock_grpc"


@benchmark
def beside_grpc(bench):
    stock, count = build_stock_grpc(bench), bench.size(10_000, 40_000)

    def asking(target, in_flight, count):
        return [stock, "ask", request, target, str(in_flight), str(count)]

    def latencies(target):
        lines = subprocess.check_output(asking(target, 1, count // 20)).split()
        return list(map(float, lines[1:]))  # the first one connects

    def cpu_used(process, target, clients):
        before = cpu_seconds(process.pid)
        command = asking(target, BATCH, count // clients)
        started = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(clients)]
        assert [client.wait() for client in started] == [0] * clients
        return [cpu_seconds(process.pid) - before]

    def rates(clients):
        costs = in_turns(
            lambda: cpu_used(daemon.process, daemon.grpc, clients),
            lambda: cpu_used(server, target, clients),
        )
        return [count * TURNS / sum(side) for side in costs]

    with Daemon(grpc=True) as daemon:
        typical = cached_exchanges(bench, daemon)[BATCH // 2]
        request = saved(bench, "request", typical.request)
        with running(stock, "serve", saved(bench, "answer", typical.answer)) as server:
            target = f"127.0.0.1:{int(server.stdout.readline())}"
            times = in_turns(lambda: latencies(daemon.grpc), lambda: latencies(target))
            idling, loaded = rates(1), rates(LOADING_CLIENTS)
    yield Row("gRPC, cached", "s", *times, "gRPC C++")
    name = "gRPC, cached, per server CPU-second"
    yield Row(f"{name}, 1 client", "/s", *idling, "gRPC C++")
    yield Row(f"{name}, {LOADING_CLIENTS} clients", "/s", *loaded, "gRPC C++", times_better(2))


def client_seconds(bench, requests):
    with Daemon() as daemon:
        lines = bench.driver("client", daemon.socket, lines=requests)[1:]  # the first one connects
    return {tier: [line[tier] for line in lines] for tier in lines[0]}


@benchmark
def client(bench):
    use_one_core()
    drawn = cases.draw(bench.random(), cases.SMALL_MESHES, bench.size(200, 1000))
    times = client_seconds(bench, [case.request() for case in drawn])
    yield Row("C client, planned by the daemon", "s", times["miss"])
    yield Row("C client, cached in the daemon", "s", times["daemon_hit"])
    yield Row("C client, cached in the client", "s", times["client_hit"], goal=at_most(100e-9))


@benchmark
def mesh_size(bench):
    """The same moves within groups of up to 16, on a mesh with 2,048 times as many such groups."""
    use_one_core()
    rng = bench.random()
    moves = cases.draw(rng, ["cp=2,tp=8"], bench.size(20, 100))

    def measure(ranks, shuffled):
        fields = {"mesh": f"dp={ranks // 16},cp=2,tp=8"}
        fields |= {"ranks": rng.sample(range(ranks), ranks)} if shuffled else {}
        return client_seconds(bench, [move.request(**fields) for move in moves])

    for shuffled, order in enumerate(["default", "shuffled"]):
        huge, small = (measure(ranks, shuffled) for ranks in (131_072, 64))
        for tier in ("daemon", "client"):
            name = f"cached in the {tier}, 131,072 {order} ranks"
            times = huge[f"{tier}_hit"], small[f"{tier}_hit"]
            yield Row(name, "s", *times, "on 64 ranks", within(1.1))


@benchmark
def memory(bench):
    for doors, grpc in [("socket alone", False), ("with gRPC and metrics", True)]:
        with Daemon(grpc=grpc, metrics=grpc) as daemon:
            yield Row(f"idle daemon, {doors}", "B", daemon.memory_bytes(), goal=at_most(20 << 20))
    drawn = set(cases.draw(bench.random(), cases.SMALL_MESHES, bench.size(5_000, 20_000)))
    with Daemon() as daemon:
        before = daemon.memory_bytes()
        bench.batch([case.request() for case in drawn], "--server", daemon.server)
        yield Row("daemon's growth per answer", "B", (daemon.memory_bytes() - before) / len(drawn))
