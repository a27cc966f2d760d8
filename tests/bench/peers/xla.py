"""XLA's partitioner and Shardy's resharding pass, both from JAX. No tensor is ever allocated."""

import contextlib
import math
import multiprocessing
import os
import re
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=64"
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"
os.environ["JAX_PLATFORMS"] = "cpu"

import jax
import numpy as np
from harness import seconds
from jax._src.interpreters.mlir import make_ir_context
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxlib.mlir import ir, passmanager

INSTRUCTION = re.compile(r"(%\S+) = (.*?) ([a-z-]+)\((%[^,)]+)?")
AXIS = re.compile(r'"(\w+)"(?::\(\d+\)(\d+))?')  # "tp", or the part of it "tp":(2)4


def compiled_traffic(case):
    """Elements moved by the collectives of a compiled identity function."""
    devices = np.reshape(jax.devices()[: case.rank_count], list(case.sizes.values()))
    mesh = Mesh(devices, tuple(case.sizes))
    source, target = (
        NamedSharding(mesh, PartitionSpec(*end)) for end in (case.source, case.target)
    )
    tensor = jax.ShapeDtypeStruct(case.shape, np.float32, sharding=source)
    program = jax.jit(lambda x: x, out_shardings=target).lower(tensor).compile().as_text()

    elements, moved = {}, 0
    for name, types, op, operand in INSTRUCTION.findall(program):
        shapes = re.findall(r"\[([\d,]*)\]", types)
        elements[name] = sum(math.prod(map(int, re.findall(r"\d+", shape))) for shape in shapes)
        if op in ("all-gather", "all-to-all"):  # whose operands are the pieces, one for each member
            moved += elements[name] - elements[operand]
        elif op in ("collective-permute", "all-reduce"):  # the least that an all-reduce moves
            moved += elements[name]
    return moved


def traffic_by_case(cases):
    """Leaves out the few cases on which XLA aborts its process, which is why that is another."""
    traffic, waiting = {}, list(cases)
    while waiting:
        worker = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), silence)
        with worker, contextlib.suppress(BrokenProcessPool):
            while waiting:
                case = waiting.pop()
                traffic[case] = worker.submit(compiled_traffic, case).result()
    return traffic


def silence():
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def shardy_program(case):
    def sharding(layout):
        dims = ("{" + ", ".join(f'"{axis}"' for axis in axes) + "}" for axes in layout)
        return f"<@mesh, [{', '.join(dims)}]>"

    axes = ", ".join(f'"{name}"={size}' for name, size in case.sizes.items())
    tensor = f"tensor<{'x'.join(map(str, case.shape))}xf32>"
    return f"""
        sdy.mesh @mesh = <[{axes}]>
        func.func @main(%x: {tensor} {{sdy.sharding = #sdy.sharding{sharding(case.source)}}})
                -> {tensor} {{
            %y = sdy.reshard %x {sharding(case.target)} : {tensor}
            return %y : {tensor}
        }}"""


def shardy(case):
    """The elements that its plan moves, and the seconds that its pass takes."""
    with make_ir_context():
        passes = passmanager.PassManager.parse(
            "builtin.module(func.func(sdy-reshard-to-collectives))"
        )
        passes.enable_verifier(False)
        modules = [ir.Module.parse(shardy_program(case)) for _ in range(5)]
        fresh = iter(modules)
        time = seconds(lambda: passes.run(next(fresh).operation), len(modules))
        steps = re.findall(r"= sdy\.(\w+) (.*) out_sharding=(.*)", str(modules[0]))

    def ranks_along(text):
        return math.prod(int(part or case.sizes[axis]) for axis, part in AXIS.findall(text))

    tile, moved = case.tile_elements(case.source), 0
    for op, group, result in steps:
        before, tile = tile, math.prod(case.shape) / ranks_along(result)
        moved += {
            "all_slice": 0,
            "all_gather": tile - before,
            "all_to_all": tile - tile / ranks_along(group),
            "collective_permute": tile,
        }[op]
    return moved, time
