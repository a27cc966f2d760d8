"""Operator inference and resolving in the library, beside DTensor's propagation."""

import dataclasses
import functools
import itertools
import math
import statistics

import cases
from harness import Row, at_most, benchmark, times_better

MESHES = ["tp=8", "dp=4,tp=8", "dp=4,cp=2,tp=4", "dp=2,ep=2,cp=2,tp=4"]
OPERATORS = ["view", "transpose", "sum", "split", "mm"]


@dataclasses.dataclass(frozen=True)
class Call(cases.Case):
    """`source` is the first input's layout, and `target` that of mm's second."""

    op: str = ""
    dim: int = 0
    new_shape: tuple[int, ...] = ()

    def arguments(self):
        return {
            "view": {"shape": list(self.new_shape)},
            "transpose": {"dim0": self.dim, "dim1": self.dim - 1},
            "sum": {"dim": [self.dim]},
            "split": {"split_size_or_sections": self.shape[self.dim] // 3, "dim": self.dim},
            "mm": {},
            "argmax": {"dim": self.dim},
        }[self.op]

    def asked(self, **fields):
        ends = self.request()
        layouts = [ends["from"], *[ends["to"]] * (self.op == "mm")]
        inputs = [{"shape": self.shape, "layout": layout} for layout in layouts]
        return {
            "op": self.op,
            "mesh": self.mesh,
            "inputs": inputs,
            "args": self.arguments(),
        } | fields

    def __str__(self):
        layouts = " x ".join(operand["layout"] for operand in self.asked()["inputs"])
        return f"`{self.op} {self.mesh} {list(self.shape)} {layouts}`"


def in_mesh_order(rng, axes, ndim):
    """DTensor's operators keep no other order of the axes on one dimension."""
    layout = cases.random_layout(rng, axes, ndim)
    return tuple(tuple(axis for axis in axes if axis in on_dim) for on_dim in layout)


def random_call(rng, op, mesh):
    axes, ndim = list(cases.axis_sizes(mesh)), 2 if op == "mm" else 3
    shape = (768, 768) if op == "mm" else tuple(rng.choice([96, 192, 384]) for _ in range(ndim))
    pending = tuple(axis for axis in axes if rng.random() < 0.1)
    source = in_mesh_order(rng, [axis for axis in axes if axis not in pending], ndim)
    first = rng.choice([shape[0], shape[0] * shape[1], shape[0] * 32, 64, 256])
    new_shape = (first, *rng.choice([(), (32,)]), -1)
    new_shape = (*new_shape[:-1], math.prod(shape) // math.prod(new_shape[:-1]))
    target = in_mesh_order(rng, axes, ndim)
    return Call(mesh, shape, source, target, 0, pending, op, rng.randrange(ndim), new_shape)


def draw_calls(bench, op, count, legal):
    """`count` calls on each mesh that need no move, or that need one."""
    rng, calls = bench.random(op), []
    for mesh in MESHES:
        drawn = list(dict.fromkeys(random_call(rng, op, mesh) for _ in range(100 * count)))
        answers = bench.batch([call.asked() for call in drawn])
        calls += [c for c, a in zip(drawn, answers, strict=True) if ("error" not in a) == legal][
            :count
        ]
    return calls


def beside_dtensor(calls):
    from peers import dtensor_operators

    results = zip(calls, dtensor_operators.propagate(calls), strict=True)
    return zip(*((call, *result) for call, result in results if result), strict=True)


@benchmark
def inference(bench):
    for op in OPERATORS:
        calls, theirs, _ = beside_dtensor(draw_calls(bench, op, bench.size(3, 20), legal=True))
        ours = bench.driver("infer", lines=[call.asked() for call in calls])
        least = min(peer / own for peer, own in zip(theirs, ours, strict=True))
        note = f"1 to 4 mesh axes; {least:.0f} x on the closest case"
        yield Row(
            f"infer {op}, uncached", "s", ours, theirs, "DTensor", times_better(200), note=note
        )


@benchmark
def resolving(bench):
    drawn = [
        draw_calls(bench, op, bench.size(3, 20), legal=False) for op in ("view", "split", "mm")
    ]
    calls, their_seconds, their_elements = beside_dtensor([call for some in drawn for call in some])
    requests = [call.asked(resolve=True) for call in calls]
    ours = bench.driver("infer", lines=requests)
    slowest = f"slowest: {calls[ours.index(max(ours))]}"
    yield Row(
        "resolve, uncached", "s", ours, their_seconds, "DTensor", times_better(2), note=slowest
    )

    moved = [answer["cost"]["traffic"] for answer in bench.batch(requests)]
    theirs = [4 * elements for elements in their_elements]
    yield Row(
        "resolve, bytes moved", "B", moved, theirs, "DTensor", times_better(1), statistics.mean
    )
    ratios = [(own + 1) / (peer + 1) for own, peer in zip(moved, theirs, strict=True)]
    worst = f"worst: {calls[ratios.index(max(ratios))]}"
    yield Row("resolve, bytes over DTensor's, worst", "x", max(ratios), goal=at_most(1), note=worst)


# From three extents: the inputs' shapes, the arguments, and the outputs' ndim and count.
HARD_CALLS = {
    "mm": lambda m, k, n: ([(m, k), (k, n)], {}, 2, 1),
    "linear": lambda m, k, n: ([(16, m, k), (n, k), (n,)], {}, 3, 1),
    "add": lambda m, k, _: ([(m, k), (m, k)], {}, 2, 1),
    "view": lambda m, k, _: ([(m, 64, k)], {"shape": [k, 64 * m]}, 2, 1),
    "split": lambda m, k, _: ([(m, 3 * k)], {"split_size_or_sections": k, "dim": 1}, 2, 3),
    "softmax": lambda m, k, _: ([(64, m, k)], {"dim": 2}, 3, 1),
    "sum": lambda m, k, _: ([(64, m, k)], {"dim": 1}, 2, 1),
    "sdpa": lambda m, *_: ([(32, 64, m, 128)] * 3, {"is_causal": True}, 4, 1),
}


def hard_call(rng, mesh):
    """Even or uneven, with axes in any order, pending sums, and at times a wanted layout."""
    axes, op, uneven = (
        list(cases.axis_sizes(mesh)),
        rng.choice(list(HARD_CALLS)),
        rng.random() < 0.4,
    )
    extents = (rng.choice([3072, 8192, 16384]) + uneven * rng.randint(1, 7) for _ in range(3))
    shapes, args, ndim, output_count = HARD_CALLS[op](*extents)
    inputs = []
    for shape in shapes:
        pending = tuple(axis for axis in axes if rng.random() < 0.08)
        layout = cases.random_layout(rng, [a for a in axes if a not in pending], len(shape))
        ends = cases.Case(mesh, shape, layout, layout, 0, pending).request()
        inputs.append({"shape": shape, "layout": ends["from"]})
    request = {"op": op, "mesh": mesh, "inputs": inputs, "args": args, "resolve": True}
    if rng.random() < 0.4:
        request["wanted"] = [cases.layout_text(cases.random_layout(rng, axes, ndim))] * output_count
    return request


def hard_calls(rng, meshes, count, profile):
    """With default and shuffled ranks, flat and on nodes of 8."""
    shuffled = functools.cache(lambda ranks: rng.sample(range(ranks), ranks))
    for mesh in itertools.islice(itertools.cycle(meshes), count):
        request = hard_call(rng, mesh) | {"steps": profile}
        tensors = " x ".join("{shape} {layout}".format_map(x) for x in request["inputs"])
        wanted = f" -> {request['wanted'][0]}" if "wanted" in request else ""
        label = f"`{request['op']} {mesh} {tensors}{wanted}`"
        if rng.random() < 0.25:
            request["ranks"] = shuffled(math.prod(cases.axis_sizes(mesh).values()))
            label += ", shuffled"
        if rng.random() < 0.25:
            request["ranks_per_node"] = 8
            label += ", 8 ranks a node"
        yield request, label


@benchmark
def slowest_resolve(bench):
    for (ranks, meshes), profile in itertools.product(cases.SCALES.items(), cases.PROFILES):
        drawn = hard_calls(bench.random(ranks), meshes, bench.size(100, 500), profile)
        requests, labels = zip(*drawn, strict=True)
        times = bench.driver("infer", lines=requests)
        name, note = (
            f"resolve of any kind, {profile}, {ranks} ranks",
            labels[times.index(max(times))],
        )
        yield Row(name, "s", times)
        yield Row(f"slowest {name}", "s", max(times), goal=at_most(5e-3), note=note)


@benchmark
def election(bench):
    from peers import dtensor_operators

    calls = [
        c for c in draw_calls(bench, "argmax", bench.size(4, 20), legal=False) if not c.pending
    ]
    theirs = dtensor_operators.argmax_bytes(calls)
    free = bench.batch([call.asked(resolve=True) for call in calls])
    # DTensor leaves nothing pending.
    finished = [answer["outputs"][0]["layout"].partition(";")[0] for answer in free]
    answers = bench.batch([c.asked(wanted=[w]) for c, w in zip(calls, finished, strict=True)])
    ours = [answer["cost"]["traffic"] for answer in answers]
    worst = max(own / peer for own, peer in zip(ours, theirs, strict=True))
    note = f"over a sharded dimension; {worst:.2f} x DTensor's on the worst case"
    name = "resolve argmax, bytes moved"
    yield Row(name, "B", ours, theirs, "DTensor", times_better(1), statistics.mean, note=note)


def transformer(layers):
    """Attention and MLP blocks as wide as Llama-3-70B's, with weights cut by FSDP and TP."""
    batch, length, hidden, heads = 16, 8192, 8192, 64
    column, row = "(tp,dp),None", "None,(tp,dp)"
    tensors = [("x", [batch, length, hidden], "dp,cp,None")]
    calls = []

    def call(op, inputs, output, **args):
        calls.append({"op": op, "inputs": inputs.split(), "outputs": [output], "args": args})

    for layer in range(layers):
        tensors += [(f"{w}{layer}", [hidden, hidden], column) for w in ("q", "k", "v")]
        tensors += [(f"{w}{layer}", [28672, hidden], column) for w in ("gate", "up")]
        tensors += [(f"o{layer}", [hidden, hidden], row), (f"down{layer}", [hidden, 28672], row)]
        call("rms_norm", "x", "h")
        for name in "qkv":
            call("linear", f"h {name}{layer}", name)
            call("unflatten", name, name, dim=2, sizes=[heads, -1])
            call("transpose", name, name, dim0=1, dim1=2)
        call("scaled_dot_product_attention", "q k v", "h", is_causal=True)
        call("transpose", "h", "h", dim0=1, dim1=2)
        call("flatten", "h", "h", start_dim=2)
        call("linear", f"h o{layer}", "h")
        call("add", "x h", "x")
        call("rms_norm", "x", "h")
        call("linear", f"h gate{layer}", "gate")
        call("silu", "gate", "gate")
        call("linear", f"h up{layer}", "h")
        call("mul", "gate h", "h")
        call("linear", f"h down{layer}", "h")
        call("add", "x h", "x")
    named = [dict(zip(("name", "shape", "layout"), t, strict=True), dtype="bf16") for t in tensors]
    return {"mesh": "dp=16,cp=2,tp=8", "tensors": named, "calls": calls}


@benchmark
def propagation(bench):
    program = transformer(80)
    [ours] = bench.driver("infer", lines=[program])
    yield Row(f"propagate, 80 layers, {len(program['calls']):,} calls", "s", ours)
