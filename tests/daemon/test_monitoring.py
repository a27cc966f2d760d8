"""Metrics and logs."""

import fcntl
import json
import subprocess

import kit
from kit import OK, ask, fetch, metric, pb, plan
from support import programs


def test_promtool_accepts_the_metrics(start_daemon, start_redis):
    daemon = start_daemon("--cluster-cache", start_redis().url)
    for request in (plan(), plan(rank=9), kit.transfer(), kit.estimate()):
        ask(daemon, request)
    status, page = fetch(daemon, "/metrics")
    command = [kit.tool("promtool"), "check", "metrics"]
    verdict = subprocess.run(command, input=page, text=True, capture_output=True)
    assert (status, verdict.returncode, verdict.stdout + verdict.stderr) == (200, 0, "")

    manual = (programs.ROOT / "docs/operations.md").read_text()
    names = [line.split()[2] for line in page.splitlines() if line.startswith("# TYPE")]
    assert [name for name in names if f"`{name.removeprefix('meshplan_')}`" not in manual] == []


def test_the_metrics_count_what_happened(start_daemon):
    daemon = start_daemon()
    requests = [plan(), plan(), plan(rank=0), plan(to_layout="x,y")]
    replies = [ask(daemon, request) for request in requests]
    ask(daemon, plan(), "grpc")
    assert metric(daemon, "requests_total", door="socket", method="Plan") == 4
    assert metric(daemon, "requests_total", door="grpc") == 1
    assert metric(daemon, "errors_total") == metric(daemon, "errors_total", code="INVALID_ARGUMENT")
    assert metric(daemon, "errors_total") == 1
    assert metric(daemon, "request_duration_seconds_bucket", le="+Inf") == 5
    assert metric(daemon, "request_duration_seconds_sum") > 0
    assert metric(daemon, "cache_hits_total", tier="answers") == 2
    assert metric(daemon, "cache_hits_total", tier="plans") == 1
    sent, received = sum(r.ByteSize() for r in requests), sum(len(r.body) for r in replies)
    assert metric(daemon, "received_bytes_total", door="socket") == sent
    assert metric(daemon, "sent_bytes_total", door="socket") == received
    stats = {each.name: each.value for each in kit.answer(daemon, pb.StatsRequest()).counters}
    assert (stats["socket_requests"], stats["grpc_requests"], stats["errors"]) == (4, 1, 1)


def test_other_pages(daemon):
    assert fetch(daemon, "/healthz") == (200, "ok\n")
    assert fetch(daemon, "/")[0] == 404
    assert fetch(daemon, "/metrics", "DELETE")[0] == 405
    with kit.tcp_connect(daemon.metrics) as silent:
        silent.sendall(b"GET /met")
        assert fetch(daemon, "/healthz")[0] == 200


def test_a_users_text_stays_text_in_the_log(start_daemon):
    daemon = start_daemon("--log-level", "debug")
    reply = ask(daemon, plan(dtype='"}\n{"event":"é\\'))
    daemon.stop()
    records = [json.loads(line) for line in daemon.log().splitlines()]
    events = [record["event"] for record in records]
    assert events == ["ready", "request_failed", "draining", "stopped"]
    assert records[1]["message"] == reply.body.decode()


def test_the_log_level(start_daemon):
    daemon = start_daemon()
    ask(daemon, plan(rank=9))
    assert not daemon.events("request_failed")


def test_a_flood_of_warnings_is_thinned(start_daemon, connect):
    daemon = start_daemon("--work-bytes", "64KiB")
    connection = connect(daemon)
    for _ in range(5000):
        assert connection.ask(kit.all_groups(1 << 20)).code == kit.RESOURCE_EXHAUSTED
    daemon.stop()
    records = [json.loads(line) for line in daemon.log().splitlines()]
    logged = len(daemon.events("request_failed"))
    assert logged + sum(record.get("dropped", 0) for record in records) == 5000 > logged


def test_a_log_that_nobody_reads_stops_nothing(daemon):
    path = daemon.directory / "unread"
    command = [programs.find("meshpland"), "--socket", path, "--log-level", "debug"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env={}) as process:
        try:
            fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, 4096)
            assert json.loads(process.stderr.readline())["event"] == "ready"
            with kit.Connection(path) as connection:
                for _ in range(500):
                    assert connection.ask(plan(rank=9)).code == kit.INVALID_ARGUMENT
                assert connection.ask(plan()).code == OK
        finally:
            process.terminate()
    assert process.returncode == 0
