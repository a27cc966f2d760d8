"""Crashes, long runs and failed allocations. MESHPLAN_SOAK sets the long run's requests."""

import itertools
import os
import time

import kit
import pytest
from kit import MIB, OK, Load, ask, metric, pb, plan
from support.frames import Connection, frame
from support.waiting import wait_until


def test_a_hundred_kills_change_no_answer(start_daemon):
    daemon = start_daemon(grpc=False)
    # A client that has lost its daemon waits a while before it tries again, so each life also
    # gets a new one.
    with Load(daemon, "auto", 5000) as steady:
        fallbacks = 0
        for _ in range(10 if kit.SANITIZED else 100):
            with Load(daemon, "auto", 5000) as fresh:
                wait_until(lambda: metric(daemon, "requests_total") > 100, "answers")
                daemon.kill()
                daemon.start()
                fallbacks += fresh.stop()["fallbacks"]
        wait_until(lambda: metric(daemon, "requests_total"), "the steady client to come back")
        counters = steady.stop()
    assert min(fallbacks, counters["fallbacks_unavailable"], counters["connections"] - 1) > 0


def test_memory_stays_flat_at_the_caches_cap(start_daemon, connect):
    count = int(os.environ.get("MESHPLAN_SOAK", 20_000 if kit.SANITIZED else 100_000))
    cap = 64 * MIB if count >= 5_000_000 else MIB
    daemon = start_daemon("--cache-bytes", cap)
    assert connect(daemon).ask(plan()).code == OK  # libuv now holds a spare descriptor
    idle_bytes, idle_descriptors = daemon.memory_bytes(), daemon.descriptors()
    samples = []
    with Load(daemon, "strict", cap // 100, count) as worker:
        while worker.is_running():
            for door in ("socket", "grpc"):
                assert ask(daemon, kit.transfer(4 + len(samples)), door).code == OK
            samples.append((metric(daemon, "requests_total"), daemon.memory_bytes()))
            assert metric(daemon, "cache_bytes") <= cap
            time.sleep(0.05)
        assert worker.finish()["daemon_answers"] >= count
    assert metric(daemon, "cache_evictions_total") > 0
    wait_until(lambda: daemon.descriptors() <= idle_descriptors, "its descriptors to be closed")
    halfway = next((size for made, size in samples if made >= count / 2), samples[-1][1])
    end = daemon.memory_bytes()
    print(f"MiB: idle {idle_bytes / MIB:.1f}, halfway {halfway / MIB:.1f}, end {end / MIB:.1f}")
    if not kit.SANITIZED:
        assert end - halfway < 2 * MIB
        assert end - idle_bytes < 1.1 * cap + 8 * MIB


def fail_each_allocation(rig, attempt):
    """Runs `attempt(n)` with the nth allocation failing, until it needs fewer than that."""
    for n in itertools.count(1):
        rig.countdown = n
        attempt(n)
        unspent, rig.countdown = rig.countdown, 0
        if unspent:
            assert n > 1
            return


@kit.both_doors
@pytest.mark.parametrize(
    "make",
    [
        plan,
        kit.transfer,
        kit.estimate,
        lambda rows: pb.WarmRequest(plans=[plan(rows)]),
        lambda rows: kit.all_groups(65536 + rows),
    ],
    ids=["plan", "transfer", "estimate", "warm", "large answer"],
)
def test_each_allocation_of_a_request_may_fail(start_daemon, rig, start_redis, door, make):
    store = ["--cluster-cache", start_redis().url, "--cluster-timeout", "60s"]
    daemon, witness = start_daemon(*store, **rig.options), start_daemon()

    def attempt(n):
        request = make(4 * n)
        try:
            reply = ask(daemon, request, door)
        except ConnectionError:
            return
        if reply and reply.code == OK:
            assert reply == ask(witness, request)
        elif reply:
            kit.assert_refused(reply, kit.RESOURCE_EXHAUSTED, "out of memory")

    fail_each_allocation(rig, attempt)
    assert ask(daemon, make(2), door) == ask(witness, make(2))
    for name in ("socket_connections", "running_requests", "buffer_bytes"):
        kit.wait_for_metric(daemon, name, 0)


def test_each_allocation_of_a_backed_up_connection_may_fail(start_daemon, rig):
    daemon, request = start_daemon("--unread-bytes", 1, **rig.options), kit.all_groups(4096)
    expected = ask(daemon, request)

    def attempt(n):
        with Connection(daemon.socket) as connection:
            try:
                connection.send(frame(request) * 100)
            except ConnectionError:
                return
            kit.fetch(daemon, "/healthz")  # a turn of the loop, for replies to pile up
            replies = list(itertools.islice(iter(connection.receive, None), 100))
        for reply in replies[:-1]:  # the last may be cut short
            assert reply == expected or reply.code == kit.RESOURCE_EXHAUSTED

    fail_each_allocation(rig, attempt)
    kit.wait_for_metric(daemon, "socket_connections", 0)


def test_each_allocation_of_the_start_may_fail(start_daemon, rig, start_redis):
    url = start_redis().url

    def attempt(n):
        try:
            daemon = start_daemon("--cluster-cache", url, **rig.options)
        except AssertionError as failure:
            assert '"start_failed","message":"out of memory"' in str(failure)
            assert "Sanitizer" not in str(failure)
        else:
            assert ask(daemon, plan(), "grpc").code in (OK, kit.RESOURCE_EXHAUSTED)
            daemon.stop()

    fail_each_allocation(rig, attempt)
