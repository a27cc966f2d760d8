"""The README and the manual: their examples give what they show, and their links lead somewhere."""

import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pages
import pytest
from support.installation import compile_program, install, output_of
from support.programs import BUILD, ROOT

each_page = pytest.mark.parametrize("page", pages.PAGES, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("prefix"))


def check_session(block, **options):
    """One shell runs the block, so that its variables and `$?` carry over between commands."""
    commands, shown = zip(*pages.session(block.text), strict=True)
    separator = "status=$?; printf '\\0'; (exit $status)\n"
    script = separator.join(commands)
    done = subprocess.run(
        ["bash", "-c", script],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        stdin=subprocess.DEVNULL,
        **options,
    )
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    for command, expected, got in zip(commands, shown, done.stdout.split("\0"), strict=True):
        matches = doctest.OutputChecker().check_output(expected, got, flags)
        assert matches, (
            f"line {block.line}: $ {command}printed\n{got}but the page shows\n{expected}"
        )


@each_page
def test_examples(page, prefix, start_daemon, tmp_path):
    text = page.read_text()
    environment = {k: v for k, v in os.environ.items() if not k.startswith("MESHPLAN_")} | {
        "PATH": f"{BUILD / 'bin'}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": f"{BUILD / 'python'}:{ROOT / 'tests'}",
        "MESHPLAN_SOCKET": str(tmp_path / "socket"),
    }
    if "<!-- daemon -->" in text:
        daemon = start_daemon(grpc=True, metrics=True)
        environment["MESHPLAN_SOCKET"] = daemon.socket
        text = re.sub(r"(127\.0\.0\.1|localhost):50051", daemon.grpc, text)
        text = re.sub(r"(127\.0\.0\.1|localhost):9464", daemon.metrics, text)
    for name in ("examples", "proto", "tests"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").symlink_to(BUILD)
    here = {"cwd": tmp_path, "env": environment}

    blocks = list(pages.blocks(text))
    for block in blocks:
        if block.marker.startswith("file: "):
            (tmp_path / block.marker.removeprefix("file: ")).write_text(block.text)
        elif block.runs and block.language == "console":
            if "grpcurl" not in block.text or shutil.which("grpcurl", path=environment["PATH"]):
                check_session(block, **here)
        elif block.runs and block.language == "c" and "int main(" in block.text:
            source = tmp_path / f"line_{block.line}.c"
            source.write_text(block.text)
            output_of(compile_program(prefix, source), **here)
    if any(block.runs and block.language in ("python", "pycon") for block in blocks):
        runner = Path(__file__).with_name("run_python.py")
        output_of(sys.executable, runner, page.name, input=text, **here)


@each_page
def test_links(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", pages.prose(page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in pages.anchors(target.read_text())):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    readme, *manual = pages.PAGES
    assert [page.name for page in manual if f"(docs/{page.name}" not in readme.read_text()] == []


def test_a_wrong_example_is_caught():
    (block,) = pages.blocks("```console\n$ false\n$ echo \\\n  $?\n0\n```\n")
    with pytest.raises(AssertionError, match=r"printed\s+1\s+but the page shows\s+0"):
        check_session(block)
