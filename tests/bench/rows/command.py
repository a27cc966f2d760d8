"""The `meshplan` command, timed from before its start until after its exit."""

import json
import subprocess

import cases
from harness import Row, at_least, at_most, benchmark, json_lines, seconds
from rows.transfers import FSDP_DEEPSEEK
from support.daemon import Daemon


def run_seconds(*command, stdin="/dev/null"):
    with open(stdin) as file:
        return seconds(
            lambda: subprocess.run(command, stdin=file, stdout=subprocess.DEVNULL, check=True)
        )


def batch_file(bench, count):
    drawn = cases.draw(bench.random(), cases.SMALL_MESHES, count)
    path = bench.scratch / f"{count}.jsonl"
    path.write_text(json_lines(case.request(id=f"case-{i}") for i, case in enumerate(drawn)))
    return path


@benchmark
def plan(bench):
    times = []
    for case in cases.draw(bench.random(), cases.SMALL_MESHES, bench.size(100, 500)):
        request = case.request(shape=",".join(map(str, case.shape)))
        flags = [f"--{name}={value}" for name, value in request.items()]
        times.append(run_seconds(bench.program("meshplan"), "plan", *flags))
    yield Row("meshplan plan", "s", times, goal=at_most(10e-3))


@benchmark
def batch(bench):
    meshplan = bench.program("meshplan")
    short = batch_file(bench, 500)
    times = [run_seconds(meshplan, "batch", stdin=short) / 500 for _ in range(bench.size(20, 100))]
    yield Row("meshplan batch of 500, a line", "s", times, goal=at_most(25e-6))

    count = bench.size(20_000, 100_000)
    long = batch_file(bench, count)

    def rate(*options):
        return count / run_seconds(meshplan, *options, "batch", stdin=long)

    yield Row("meshplan batch, in process", "/s", rate(), goal=at_least(50_000))
    for door in ("socket", "gRPC"):
        # The default cache has room for half of these answers, and so a second pass would hit none.
        with Daemon("--cache-bytes", "256MiB", grpc=True) as daemon:
            server = daemon.server if door == "socket" else f"grpc://{daemon.grpc}"
            for state in ("uncached", "cached"):
                yield Row(f"meshplan batch, {door}, {state}", "/s", rate("--server", server))


@benchmark
def transfer(bench):
    path, rank = bench.scratch / "model.json", bench.random().choice(FSDP_DEEPSEEK.engine_ranks())
    path.write_text(json.dumps(FSDP_DEEPSEEK.request(rank=rank)))
    for flags in (["--json"], ["--json", "--compact"]):
        times = [run_seconds(bench.program("meshplan"), "transfer", path, *flags) for _ in range(3)]
        yield Row(f"DeepSeek-V3 from FSDP, command, {' '.join(flags)}", "s", times)
