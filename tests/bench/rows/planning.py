"""The library alone: one rank's ready-to-run plan, with no cache."""

import functools
import itertools

import cases
from harness import Row, at_least, at_most, benchmark, times_better


def our_seconds(bench, stage, requests):
    return [line[stage] for line in bench.driver("plan", stage, lines=requests)]


@benchmark
def beside_dtensor(bench):
    from peers import dtensor

    counts = [bench.size(100, 500), bench.size(20, 100)]
    for (ranks, meshes), count in zip(cases.SCALES.items(), counts, strict=True):
        drawn = cases.draw(bench.random(), meshes, count)
        for profile, search, factor in [("any", False, 50), ("classic", True, 100)]:
            requests = [case.request(steps=profile) for case in drawn]
            theirs = dtensor.uncached_seconds(drawn, search)
            peer = "DTensor's search" if search else "DTensor"
            for stage, what in [("alone", "plan alone"), ("plan", "plan and view")]:
                name, ours = (
                    f"{what}, {profile}, {ranks} ranks",
                    our_seconds(bench, stage, requests),
                )
                yield Row(name, "s", ours, theirs, peer, times_better(factor))


@benchmark
def beside_shardy(bench):
    from peers import xla

    for ranks, meshes in cases.SCALES.items():
        drawn = cases.draw(bench.random(), meshes, bench.size(100, 500))
        ours = our_seconds(bench, "plan", [case.request(steps="collective") for case in drawn])
        theirs = [xla.shardy(case)[1] for case in drawn]
        yield Row(f"plan and view, collective, {ranks} ranks", "s", ours, theirs, "Shardy's pass")


def hard_requests(bench, meshes, count, profile):
    """Even, uneven and pending cases, with default and shuffled ranks, flat and on nodes of 8."""
    rng = bench.random()
    shuffled = functools.cache(lambda ranks: rng.sample(range(ranks), ranks))
    for kind in ("even", "uneven", "pending"):
        for case in cases.draw(rng, meshes, count, kind):
            request, label = case.request(steps=profile), str(case)
            if rng.random() < 0.25:
                request["ranks"], label = shuffled(case.rank_count), f"{label}, shuffled"
            if rng.random() < 0.25:
                request["ranks_per_node"], label = 8, f"{label}, 8 ranks a node"
            yield request, label


@benchmark
def slowest(bench):
    """From the request's text, on cases of every kind."""
    scales = [
        ("512-16,384", cases.LARGE_MESHES, bench.size(50, 500), at_most(5e-3)),
        ("131,072", cases.HUGE_MESHES, bench.size(8, 50), None),
    ]
    memory = []
    for (ranks, meshes, count, goal), profile in itertools.product(scales, cases.PROFILES):
        requests, labels = zip(*hard_requests(bench, meshes, count, profile), strict=True)
        lines = bench.driver("plan", "text", lines=requests)
        times = [line["text"] for line in lines]
        memory += [line["bytes"] for line in lines]
        name = f"plan of any kind, {profile}, {ranks} ranks"
        yield Row(name, "s", times)
        if goal:
            note = labels[times.index(max(times))]
            yield Row(f"slowest {name}", "s", max(times), goal=goal, note=note)
    yield Row("memory held by a plan and one rank's view", "B", memory)


@benchmark
def estimates(bench):
    drawn = cases.draw(
        bench.random(), cases.SMALL_MESHES + cases.LARGE_MESHES, bench.size(300, 3000)
    )
    for profile in cases.PROFILES:
        times = our_seconds(bench, "estimate", [case.request(steps=profile) for case in drawn])
        goal = at_least(1e6) if profile == "any" else None
        yield Row(f"estimates, {profile}", "/s", len(times) / sum(times), goal=goal)
