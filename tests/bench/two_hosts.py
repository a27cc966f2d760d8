"""Runs plans on gloo across two hosts that are network namespaces, joined by one slow link.

Start it in a user and network namespace of its own, which becomes the first host. It prints, for
each move, the seconds that the plans made without and with the topology take.
"""

import ctypes
import json
import multiprocessing
import os
import statistics
import subprocess
import sys
import time

import meshplan.torch
import torch
import torch.distributed as dist
from meshplan import Layout, Link, Manifest, Mesh, Topology, Weight

PER_HOST, LINK_BYTES_PER_US, REPEATS = 4, 25, 3
WORLD = 2 * PER_HOST
CLONE_NEWNET = 0x40000000  # Python has it, and os.unshare, only from 3.12 on
SHAPE = (1024, 1024)
TOPOLOGY = Topology(
    ranks_per_node=PER_HOST,
    intra=Link(bytes_per_us=500, latency_ns=100_000),
    inter=Link(bytes_per_us=LINK_BYTES_PER_US // PER_HOST, latency_ns=100_000),
)
forking = multiprocessing.get_context("fork")


def redistribution(rank, whole, source, target, tile):
    def run(aware):
        meshplan.torch.configure(topology=TOPOLOGY if aware else None)
        return meshplan.torch.redistribute_local(tile, source, target, SHAPE)

    return run, whole if rank in target.mesh.ranks else None


def weight_sync(rank, whole):
    """From a trainer on half of each host to four engines on the other halves."""
    trainers, engines = [0, 1, 4, 5], [2, 3, 6, 7]
    source = Layout(Mesh("dp=2,tp=2", trainers), "tp,None")
    weights = [Weight("w", SHAPE, "f32", source, Layout(Mesh("dp=4", engines), "None,None"))]
    manifests = [Manifest(weights, topology=t) for t in (Topology(ranks_per_node=1), TOPOLOGY)]
    held = {"w": whole.chunk(2)[rank % 2]} if rank in trainers else {}

    def run(aware):
        wanted = {"w": torch.zeros(SHAPE)} if rank in engines else {}
        meshplan.torch.transfer(manifests[aware], held, wanted)
        return wanted.get("w")

    return run, whole if rank in engines else None


def moves(rank):
    """For each: a function that runs it, and what this rank must end with."""
    whole = torch.arange(SHAPE[0] * SHAPE[1], dtype=torch.float32).reshape(SHAPE)
    both, first = Mesh(f"dp={WORLD}"), Mesh(f"dp={PER_HOST}")
    second = Mesh(f"dp={PER_HOST}", range(PER_HOST, WORLD))
    rows = whole.chunk(PER_HOST)[rank % PER_HOST]
    for name, source, target, tile in [
        ("gather", Layout(both, "dp,None"), both, whole.chunk(WORLD)[rank]),
        ("all-reduce", Layout(both, "None,None;dp:sum"), both, whole / WORLD),
        ("gather onto the other host", Layout(first, "dp,None"), second, rows),
    ]:
        yield name, *redistribution(rank, whole, source, Layout(target, "None,None"), tile)
    yield "weight sync", *weight_sync(rank, whole)


def seconds(run, aware, expected):
    dist.barrier()
    start = time.perf_counter()
    result = run(aware)
    dist.barrier()
    elapsed = time.perf_counter() - start
    assert expected is None or torch.equal(result, expected)
    return elapsed


def work(rank, store):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=WORLD)
    for name, run, expected in moves(rank):
        flat, aware = (
            statistics.median([seconds(run, aware, expected) for _ in range(1 + REPEATS)][1:])
            for aware in (False, True)
        )
        if rank == 0:
            print(json.dumps({"name": name, "flat": flat, "aware": aware}), flush=True)
    dist.destroy_process_group()


def be_host(number, store):
    device = f"wire{number}"
    for command in [
        "ip link set dev lo up",
        f"ip address add 10.0.0.{number + 1}/24 dev {device}",
        f"ip link set dev {device} up",
        f"tc qdisc add dev {device} root tbf rate {LINK_BYTES_PER_US}mbps burst 128k latency 100ms",
    ]:
        subprocess.run(command.split(), check=True)
    os.environ["GLOO_SOCKET_IFNAME"] = device
    ranks = range(number * PER_HOST, (number + 1) * PER_HOST)
    workers = [forking.Process(target=work, args=(rank, store), daemon=True) for rank in ranks]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
        assert worker.exitcode == 0


def be_second_host(meeting, store):
    assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
    meeting.wait()
    meeting.wait()
    be_host(1, store)


def main(store):
    meeting = forking.Barrier(2, timeout=60)
    second = forking.Process(target=be_second_host, args=(meeting, store))
    second.start()
    meeting.wait()
    wire = f"ip link add name wire0 type veth peer name wire1 netns {second.pid}"
    subprocess.run(wire.split(), check=True)
    meeting.wait()
    be_host(0, store)
    second.join()


if __name__ == "__main__":
    main(sys.argv[1])
