"""The systemd unit: checked by systemd's own tools, and its command run as systemd would run it."""

import grp
import json
import os
import socket
import stat
import subprocess

from support import programs
from support.installation import output_of
from support.waiting import PATIENCE_S

UNIT = programs.ROOT / "deploy/systemd/meshpland.service"


def setting(name):
    lines = UNIT.read_text().splitlines()
    (value,) = (line.partition("=")[2] for line in lines if line.startswith(f"{name}="))
    return value


def test_systemd_has_no_complaint(tmp_path):
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("=meshpland\n", f"={programs.find('meshpland')}\n"))
    command = ["systemd-analyze", "verify", "--man=no", unit]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert UNIT.name not in done.stderr


def test_the_unit_is_hardened():
    # Exposure runs from 0 to 100; what remains is mostly the network, which the daemon needs.
    report = output_of(
        "systemd-analyze", "security", "--offline=yes", "--threshold=20", "--json=short", UNIT
    )
    assert {"NoNewPrivileges=", "ProtectSystem="} <= {
        check["name"] for check in json.loads(report) if check["set"]
    }


def test_the_units_command_tells_systemd_that_it_is_ready(meshplan, tmp_path_factory):
    runtime = tmp_path_factory.mktemp("run")
    (runtime / setting("RuntimeDirectory")).mkdir(0o755)
    variables = setting("Environment").replace("%t", str(runtime)).split()
    environment = dict(variable.split("=") for variable in variables) | {
        "MESHPLAN_SOCKET_GROUP": grp.getgrgid(os.getgid()).gr_name,
        "NOTIFY_SOCKET": str(runtime / "notify"),
        "PATH": str(programs.BUILD / "bin"),
    }
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(environment["NOTIFY_SOCKET"])
        manager.settimeout(PATIENCE_S)
        command, umask = setting("ExecStart").split(), int(setting("UMask"), 8)
        with subprocess.Popen(command, env=environment, umask=umask) as service:
            try:
                assert b"READY=1" in manager.recv(4096)
                output_of(meshplan, "health", env=environment)
                assert stat.S_IMODE(os.stat(environment["MESHPLAN_SOCKET"]).st_mode) == 0o660
            finally:
                service.terminate()
        assert b"STOPPING=1" in manager.recv(4096)
    assert service.returncode == 0
