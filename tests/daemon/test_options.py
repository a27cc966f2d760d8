"""Flags, variables, and the pages made from their table."""

import re

import pytest
from kit import MIB, metric, run_daemon
from support.programs import ROOT


def test_the_reference_page_is_current():
    page = (ROOT / "docs/options.md").read_text()
    assert page == run_daemon("--markdown").stdout, "run meshpland --markdown > docs/options.md"


def test_help_and_the_man_page_list_every_option():
    flags = re.findall(r"^\| `(--[a-z-]+)", run_daemon("--markdown").stdout, re.MULTILINE)
    assert re.findall(r"^  (--[a-z-]+)", run_daemon("-h").stdout, re.MULTILINE) == flags
    manual = run_daemon("--manual").stdout.replace("\\-", "-")
    assert re.findall(r"\\fB(--[a-z-]+)", manual) == flags
    assert re.fullmatch(r"meshpland [\d.]+ \(planner \d+\)\n", run_daemon("--version").stdout)


@pytest.mark.parametrize(
    ("flags", "variable", "size"),
    [
        ([], "", 64 * MIB),
        ([], " 2 mib\r\n", 2 * MIB),
        (["--cache-bytes", "1.5Gi"], "2MiB", 1536 * MIB),
        (["--cache-bytes=8MB"], "", 8_000_000),
        (["--cache-bytes", "65536"], "", 65536),
    ],
)
def test_a_flag_wins_over_its_variable_and_that_over_the_default(
    start_daemon, flags, variable, size
):
    daemon = start_daemon(*flags, env={"MESHPLAN_CACHE_BYTES": variable}, grpc=False)
    assert metric(daemon, "cache_limit_bytes") == size


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--cache-byte 1MiB", "unknown option --cache-byte; the nearest is --cache-bytes"),
        ("--cache-bytes 65535", "from 64KiB to 1TiB"),
        ("--cache-bytes 2TiB", "from 64KiB to 1TiB"),
        ("--cache-bytes 64M", "a size such as 512MiB"),
        ("--cache-bytes nan", "a size"),
        ("--threads 0", '--threads is "0"'),
        ("--threads 1.5", "a whole number"),
        ("--threads -1", "a whole number"),
        ("--drain-timeout 5", "a time with its unit"),
        ("--log-level loud", "error|warn|info|debug"),
        ("--grpc-insecure=maybe", "true or false"),
        ("--socket", "--socket needs a value"),
        ("--socket --grpc 1", "--socket needs a value"),
        ("socket", "unexpected argument"),
        ("--grpc 0 --tls-cert a --tls-key b", "--tls-ca"),
        ("--grpc 0 --tls-cert a --tls-key b --tls-ca c --grpc-insecure", "contradicts"),
    ],
)
def test_a_wrong_flag_is_explained(flags, message):
    result = run_daemon("--version", *flags.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_wrong_variable_is_named():
    result = run_daemon("--version", env={"MESHPLAN_THREADS": "many"})
    assert result.returncode == 2
    assert 'MESHPLAN_THREADS is "many"' in result.stderr


@pytest.mark.parametrize("address", ["localhost", "127.0.0.1:65536", "::1:80", "127.0.0.1:"])
def test_a_wrong_address_is_explained(daemon, address):
    result = run_daemon("--socket", daemon.directory / "spare", "--grpc", address)
    assert result.returncode == 1
    assert f"--grpc {address}: expected HOST:PORT" in result.stderr
