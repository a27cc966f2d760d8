"""Building users' programs against an installed copy of the project."""

import os
import shlex
import subprocess

from support.programs import BUILD

STRICT = ["-Wall", "-Wextra", "-Werror"]


def output_of(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def install(prefix):
    output_of("cmake", "--install", BUILD, "--prefix", prefix)
    return prefix


def library_directory(prefix):
    return next(prefix.rglob("libmeshplan.so")).parent


def pkg_config(prefix, *options):
    environment = os.environ | {"PKG_CONFIG_PATH": str(library_directory(prefix) / "pkgconfig")}
    return shlex.split(output_of("pkg-config", *options, "meshplan", env=environment))


def compile_program(prefix, source):
    """Links `source` with the shared library, and returns the program beside it."""
    flags = [*pkg_config(prefix, "--cflags", "--libs"), f"-Wl,-rpath,{library_directory(prefix)}"]
    output_of("cc", "-std=c11", *STRICT, source, *flags, "-o", source.with_suffix(""))
    return source.with_suffix("")
