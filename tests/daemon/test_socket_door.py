"""Frames on the Unix socket."""

import hashlib
import os
import random
import resource
import signal
import socket
import struct
import threading

import kit
import pytest
from kit import OK, answer, assert_refused, pb, plan
from support.frames import HEADER, frame, header


def test_a_worker_gets_its_own_view_of_the_plan(daemon):
    (step,) = answer(daemon, plan()).steps
    assert step.op == pb.STEP_OP_ALL_GATHER
    assert (step.groups.ranks, step.in_shape, step.out_shape) == ([2, 3], [4, 4], [4, 8])


def test_a_long_pipeline_gets_each_reply_under_its_id(daemon, connect):
    makers = [plan] * 6 + [kit.transfer, kit.estimate]
    requests = [makers[i % 8](8 + 4 * (i % 50)) for i in range(5000)]
    connection = connect(daemon)
    stream = b"".join(frame(request, id=i) for i, request in enumerate(requests))
    sender = threading.Thread(target=connection.send, args=[stream])
    sender.start()
    replies = sorted(connection.receive() for _ in requests)
    sender.join()
    alone = [connection.ask(request).body for request in requests[:200]]
    assert replies == [(i, OK, alone[i % 200]) for i in range(len(requests))]


def test_a_run_of_cached_answers_is_whole_and_counted(start_daemon, connect):
    daemon = start_daemon()
    connection = connect(daemon)
    # The replies overflow the daemon's buffer many times, and one is too large to go through it.
    requests = [plan(), kit.all_groups(1 << 13), plan(16), kit.all_groups(1 << 16)]
    alone = [connection.ask(request).body for request in requests]
    order = [0, 1, 2] * 20 + [3] + [1, 0] * 20
    connection.send(b"".join(frame(requests[k], id=i) for i, k in enumerate(order)))
    assert [connection.receive() for _ in order] == [(i, OK, alone[k]) for i, k in enumerate(order)]
    order += range(len(requests))
    assert kit.metric(daemon, "cache_hits_total", tier="answers") == len(order) - len(requests)
    assert kit.metric(daemon, "request_duration_seconds_count") == len(order)
    assert kit.metric(daemon, "sent_bytes_total") == sum(len(alone[k]) for k in order)
    assert kit.metric(daemon, "received_bytes_total") == sum(requests[k].ByteSize() for k in order)


def test_a_long_run_of_requests_lets_another_client_in(start_daemon, connect):
    daemon = start_daemon()
    other, busy = connect(daemon), connect(daemon)
    assert [other.ask(plan()).code, busy.ask(plan()).code] == [OK, OK]
    count = 150_000 // len(frame(plan()))  # several reads' worth, which the socket can hold
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        os.waitpid(daemon.process.pid, os.WUNTRACED)
        busy.send(frame(plan()) * count)
        other.send(frame(pb.StatsRequest()))
    finally:
        daemon.process.send_signal(signal.SIGCONT)
    stats = pb.StatsResponse.FromString(other.receive().body)
    assert {each.name: each.value for each in stats.counters}["cache_answers_hits"] < count / 2
    assert {busy.receive().code for _ in range(count)} == {OK}


def test_frames_may_be_cut_anywhere(daemon, connect):
    connection, other = connect(daemon), connect(daemon)
    stream = frame(plan(), id=1) + frame(pb.StatsRequest(), id=2) + frame(kit.transfer(), id=3)
    for byte in stream:
        connection.send(bytes([byte]))
        expected = other.ask(plan())  # by now the daemon has read that byte
    replies = [connection.receive() for _ in range(3)]
    assert [(reply.id, reply.code) for reply in replies] == [(1, OK), (2, OK), (3, OK)]
    assert replies[0].body == expected.body


def test_a_client_that_has_finished_sending_still_gets_its_replies(daemon, connect):
    connection = connect(daemon)
    connection.send(frame(kit.transfer(rows=404), id=1) + frame(kit.all_groups(1 << 18), id=2))
    connection.socket.shutdown(socket.SHUT_WR)
    assert sorted(reply[:2] for reply in iter(connection.receive, None)) == [(1, OK), (2, OK)]


@kit.both_doors
def test_a_list_is_known_only_by_the_sha256_of_its_own_values(start_daemon, door):
    daemon, ranks = start_daemon(), list(range(64))[::-1]
    digest = hashlib.sha256(struct.pack("<64i", *ranks)).hexdigest()[:32]

    def groups(**ids):
        return pb.GroupsRequest(mesh="a=64", axes="a", ranks=ids)

    mislabelled = groups(values=sorted(ranks), digest=digest)
    assert_refused(kit.ask(daemon, mislabelled, door), kit.INVALID_ARGUMENT, "ranks.digest")
    assert_refused(kit.ask(daemon, groups(digest=digest), door), kit.NOT_FOUND, "ranks")
    for ids in ({"values": ranks, "digest": digest}, {"digest": digest}):
        assert answer(daemon, groups(**ids), door).ranks == ranks


@kit.both_doors
@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"from_layout": "dp,pp"}, ["from", "pp"]),
        ({"to_layout": "dp,dp"}, ["to", "dp"]),
        ({"from_layout": "dp"}, ["from", "dimension"]),
        ({"rank": 4}, ["rank", "4"]),
        ({"ranks": {"values": [0, 1, 2, 1]}}, ["ranks", "1"]),
        ({"shape": [1 << 40, 1 << 40]}, ["shape"]),
    ],
)
def test_a_bad_request_is_told_its_field(daemon, door, fields, words):
    reply = kit.ask(daemon, plan(**fields), door)
    assert reply.code in (kit.INVALID_ARGUMENT, kit.RESOURCE_EXHAUSTED)
    assert all(word in reply.body.decode() for word in words), reply.body


@pytest.mark.parametrize(
    ("bad", "code", "word"),
    [
        (header("Plan", 3, id=7) + b"\x1a\x7fx", kit.INVALID_ARGUMENT, "PlanRequest"),
        (HEADER.pack(3, 7, 0, b"MP\1", 200) + b"abc", kit.UNIMPLEMENTED, "method"),
    ],
)
def test_the_connection_outlives_a_bad_frame(daemon, connect, bad, code, word):
    connection = connect(daemon)
    connection.send(bad + frame(plan(), id=8))
    assert_refused(refusal := connection.receive(), code, word)
    assert (refusal.id, connection.receive()[:2]) == (7, (8, OK))


def test_an_oversized_frame_is_refused_before_its_body_is_sent(daemon, connect):
    connection = connect(daemon)
    connection.send(header("Plan", 0xFFFFFFFF))
    assert_refused(connection.receive(), kit.RESOURCE_EXHAUSTED, "4294967295", "limit")


@pytest.mark.parametrize(("length", "part"), [(5, "header"), (16, "body"), (30, "body")])
def test_a_truncated_frame_is_named(daemon, connect, length, part):
    connection = connect(daemon)
    connection.send(frame(plan())[:length])
    connection.socket.shutdown(socket.SHUT_WR)
    assert_refused(connection.receive(), kit.INVALID_ARGUMENT, "truncated", part)
    assert connection.receive() is None


def test_another_protocol_is_told_so_and_cut_off(daemon, connect):
    connection = connect(daemon)
    connection.send(frame(plan()) + b"GET /metrics HTTP/1.1\r\n\r\n")
    assert connection.receive().code == OK
    assert_refused(connection.receive(), kit.INVALID_ARGUMENT, "not a meshplan header")
    assert connection.receive() is None


def test_damaged_streams_leave_nothing_behind(start_daemon, connect):
    daemon, rng = start_daemon(), random.Random(1)
    whole = b"".join(frame(make()) for make in (plan, kit.transfer, kit.estimate, plan))
    for _ in range(300):
        stream = bytearray(whole[: rng.randrange(1, len(whole))])
        stream[rng.randrange(len(stream))] ^= 1 << rng.randrange(8)
        with connect(daemon) as connection:
            connection.send(stream)
            if rng.random() < 0.5:
                connection.socket.shutdown(socket.SHUT_WR)
                connection.receive()
    assert kit.ask(daemon, plan()).code == OK
    for name in ("socket_connections", "running_requests", "buffer_bytes"):
        kit.wait_for_metric(daemon, name, 0)


def test_a_thousand_connections_at_once(start_daemon, connect):
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, 4096), hard))
    daemon = start_daemon(wrapper=["prlimit", "--nofile=256:"])
    assert connect(daemon).ask(plan()).code == OK  # libuv now holds a spare descriptor
    idle = daemon.descriptors()
    connections = [connect(daemon) for _ in range(1000)]
    for i, connection in enumerate(connections):
        connection.send(frame(plan(2 * i + 2)) + frame(kit.transfer(rank=4 + i % 4)))
    for i, connection in enumerate(connections):
        assert pb.PlanResponse.FromString(connection.receive().body).dst_shape == [i + 1, 8]
        assert pb.TransferResponse.FromString(connection.receive().body).rank == 4 + i % 4
    assert kit.metric(daemon, "socket_connections") == 1001
    for connection in connections:
        connection.close()
    kit.wait_until(lambda: daemon.descriptors() <= idle, "its descriptors to be closed")
