"""The Debian package, unpacked outside the checkout and used as its users would."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support.installation import STRICT, compile_program, library_directory, output_of, pkg_config
from support.programs import BUILD

PLAN = "all_gather 2 3\n"


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    directory = tmp_path_factory.mktemp("package")
    output_of("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", directory)
    (deb,) = directory.glob("meshplan_*.deb")
    return deb


@pytest.fixture(scope="module")
def prefix(package):
    output_of("dpkg-deb", "--extract", package, package.parent / "root")
    return package.parent / "root/usr"


@pytest.fixture
def packaged_daemon(prefix, start_daemon):
    return start_daemon(program=prefix / "bin/meshpland", grpc=True)


@pytest.fixture
def source(tmp_path):
    return Path(shutil.copy(Path(__file__).with_name("ask_daemon.c"), tmp_path))


def test_a_program_built_with_pkg_config_gets_a_plan(prefix, source, packaged_daemon):
    assert output_of(compile_program(prefix, source), packaged_daemon.socket) == PLAN


def test_a_fully_static_program_gets_a_plan(prefix, source, packaged_daemon):
    flags = pkg_config(prefix, "--static", "--cflags", "--libs")
    output_of("cc", "-static", source, *flags, "-o", source.with_suffix(""))
    assert output_of(source.with_suffix(""), packaged_daemon.socket) == PLAN


@pytest.mark.parametrize("target", ["meshplan::meshplan", "meshplan::static"])
def test_a_cmake_project_gets_a_plan(prefix, source, packaged_daemon, target):
    project = source.parent
    (project / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(user C)
        find_package(meshplan REQUIRED)
        add_executable(user {source.name})
        target_link_libraries(user {target})
    """)
    output_of("cmake", "-B", "build", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=project)
    output_of("cmake", "--build", "build", cwd=project)
    assert output_of(project / "build/user", packaged_daemon.socket) == PLAN


def test_the_command_finds_its_grpc_door(prefix, packaged_daemon):
    command = prefix / "bin/meshplan", "--server", f"grpc://{packaged_daemon.grpc}", "batch"
    line = '{"mesh":"dp=2","from":"dp","to":"None"}\n'
    assert '"all_gather"' in output_of(*command, input=line)


@pytest.mark.parametrize("compiler", ["cc -xc -std=c11", "c++ -xc++ -std=c++11"])
def test_each_header_compiles_alone(prefix, compiler):
    headers = sorted(prefix.glob("include/meshplan/*.h"))
    flags = [*pkg_config(prefix, "--cflags"), *output_of("mpicc", "--showme:compile").split()]
    flags += ["-DOMPI_SKIP_MPICXX", "-pedantic", *STRICT, "-fsyntax-only"]
    assert prefix / "include/meshplan/client.h" in headers
    for header in headers:
        output_of(*compiler.split(), *flags, "-", input=f"#include <meshplan/{header.name}>\n")


def test_the_shared_library_exports_what_the_headers_declare(prefix):
    symbols = output_of("nm", "-D", "--defined-only", library_directory(prefix) / "libmeshplan.so")
    exported = {line.split()[-1] for line in symbols.splitlines()}
    headers = "".join(h.read_text() for h in prefix.glob("include/meshplan/*.h") if h.stem != "mpi")
    declared = re.findall(r"^(?!static|typedef)\w[^(\n]*\b(mp_\w+)\(", headers, re.MULTILINE)
    assert exported == set(declared)


@pytest.mark.parametrize("file", ["**/libmeshplan.so", "bin/meshplan"])
def test_what_workers_run_needs_no_grpc(prefix, file):
    assert "grpc" not in output_of("ldd", next(prefix.glob(file)))


def test_the_package_depends_on_its_libraries_but_not_on_mpi(package):
    depends = output_of("dpkg-deb", "--field", package, "Depends")
    assert all(name in depends for name in ("libgrpc", "libuv", "libprotobuf-c"))
    assert "mpi" not in depends


@pytest.mark.parametrize("page", ["man1/meshplan.1", "man8/meshpland.8"])
def test_a_man_page_has_every_option_of_the_help(prefix, page):
    command = "man", "--warnings", "--no-hyphenation", "-l", prefix / f"share/man/{page}.gz"
    text = output_of(*command, env=os.environ | {"LC_ALL": "C"})
    options = re.findall(r"--[a-z-]+", output_of(prefix / "bin" / Path(page).stem, "--help"))
    assert options
    assert [option for option in options if option not in text] == []
