"""Stock Python gRPC stubs, generated from proto/ as any user would."""

import functools
import importlib
import subprocess
import sys
import tempfile
import types
from pathlib import Path

from support.programs import ROOT


@functools.cache
def load():
    """Every message by its name, and PlannerServiceStub.

    They live in a package named `meshplan`, as the binding does, so they are imported apart.
    """
    schemas = sorted((ROOT / "proto").glob("meshplan/v1/*.proto"))
    binding = _forget_package()
    names = {}
    with tempfile.TemporaryDirectory() as out:
        protoc = [sys.executable, "-m", "grpc_tools.protoc", f"-I{ROOT / 'proto'}"]
        subprocess.run(
            [*protoc, f"--python_out={out}", f"--grpc_python_out={out}", *schemas], check=True
        )
        (Path(out) / "meshplan" / "__init__.py").touch()
        sys.path.insert(0, out)
        for module in [f"{schema.stem}_pb2" for schema in schemas] + ["service_pb2_grpc"]:
            names |= vars(importlib.import_module(f"meshplan.v1.{module}"))
        sys.path.remove(out)
    _forget_package()
    sys.modules.update(binding)
    return types.SimpleNamespace(**names)


def _forget_package():
    loaded = [name for name in sys.modules if name.partition(".")[0] == "meshplan"]
    return {name: sys.modules.pop(name) for name in loaded}
