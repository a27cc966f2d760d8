"""Every kind of request through every door, at every size of mesh, uncached and cached."""

import cases
import kinds
from doors import DOORS, STATES, Requests
from harness import Row, benchmark, use_one_core

SCALES = cases.SCALES | {"131,072": cases.HUGE_MESHES}
ORDERS = ["default", "shuffled"]
# Requests at each scale: as many as the run has time for. --quick takes a quarter.
COUNTS = {
    "plan": [400, 400, 100],
    "infer": [400, 400, 100],
    "resolve": [400, 200, 40],
    "estimate": [400, 200, 40],
    "transfer": [200, 100, 4],
}


def cell_name(kind, door, state, ranks, order):
    return f"{kind}, {door}, {state}, {ranks} {order} ranks"


def profile_name(kind, profile, ranks):
    return f"{kind}, library, uncached, {ranks} ranks, {profile}"


def slowest(requests, times):
    request = requests[times.index(max(times))]
    brief = {key: value for key, value in request.items() if key not in ("ranks", "tensors")}
    if "meshes" in brief:
        brief["meshes"] = {name: fields["mesh"] for name, fields in brief["meshes"].items()}
    return brief


def cells(bench, kind, ranks, order, requests):
    for door, measure in DOORS.items():
        timings = measure(bench, requests)
        for state in STATES:
            times = [each[state] for each in timings.seconds]
            name, case = (
                cell_name(kind, door, state, ranks, order),
                slowest(requests.objects, times),
            )
            memory = timings.memory if state == "uncached" else None
            yield Row(name, "s", times, memory=memory, slowest=case)


def rows(bench, kind):
    use_one_core()
    for (ranks, meshes), count in zip(SCALES.items(), COUNTS[kind], strict=True):
        rng = bench.random(f"{kind} {ranks}")
        drawn = kinds.KINDS[kind](bench, rng, meshes, bench.size(count // 4, count))
        by_profile = {}
        for order, requests in zip(ORDERS, [drawn, kinds.shuffled(rng, drawn)], strict=True):
            measured = list(cells(bench, kind, ranks, order, Requests(requests)))
            yield from measured
            for request, time in zip(requests, measured[0].ours, strict=True):
                by_profile.setdefault(request.get("steps"), []).append(time)
        for profile in filter(None, by_profile):
            yield Row(profile_name(kind, profile, ranks), "s", by_profile[profile])


@benchmark
def plan(bench):
    return rows(bench, "plan")


@benchmark
def infer(bench):
    return rows(bench, "infer")


@benchmark
def resolve(bench):
    return rows(bench, "resolve")


@benchmark
def estimate(bench):
    return rows(bench, "estimate")


@benchmark
def transfer(bench):
    return rows(bench, "transfer")
