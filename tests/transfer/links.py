"""Plans as messages on links, and a simulation of those links that shares nothing with the
planner's cost model."""

import math
from collections import Counter

ITEM_BYTES = 2  # all tensors here are bf16


def transfer_phases(answer):
    """For each round, the bytes from one rank to another."""
    return [box_messages(copies) for copies in answer["rounds"]]


def box_messages(copies):
    messages = Counter()
    for copy in copies:
        messages[copy["from"], copy["to"]] += math.prod(copy["size"]) * ITEM_BYTES
    return messages


def plan_phases(answer, tile_bytes):
    """The same for the steps of one evenly divided tensor, whose source tiles have `tile_bytes`.
    Each member of a collective sends straight to each other."""
    phases, held = [], tile_bytes
    for step in answer["steps"]:
        op, groups = step["op"], step.get("groups", [])
        members = len(groups[0]) if groups else 1
        pairs = [(a, b) for group in groups for a in group for b in group]
        if op == "exchange":
            phases.append(box_messages(step["transfers"]))
            held = max(map(math.prod, step["shapes"].values())) * ITEM_BYTES
        elif op == "permute":
            phases.append(dict.fromkeys(map(tuple, step["pairs"]), held))
        else:
            piece = held if op == "all_gather" else held / members
            phases += [dict.fromkeys(pairs, piece)] * {"slice": 0, "all_reduce": 2}.get(op, 1)
            held = piece if op in ("slice", "reduce_scatter") else piece * members
    return phases


def fair_rates(flows, capacity):
    """Max-min fair rates: the tightest link is shared evenly, and then the next."""
    rates, left, waiting = {}, dict(capacity), dict(flows)
    while waiting:
        users = Counter(link for links in waiting.values() for link in links)
        share = min(left[link] / count for link, count in users.items())
        full = {link for link, count in users.items() if left[link] / count <= share * 1.000001}
        for flow in [flow for flow, links in waiting.items() if full.intersection(links)]:
            rates[flow] = share
            for link in waiting.pop(flow):
                left[link] -= share
    return rates


def phase_seconds(messages, topology):
    def link_class(pair):
        nodes = {rank // topology["ranks_per_node"] for rank in pair}
        return "intra" if len(nodes) == 1 else "inter"

    left = {pair: size for pair, size in messages.items() if pair[0] != pair[1]}
    flows = {p: ((link_class(p), "out", p[0]), (link_class(p), "in", p[1])) for p in left}
    capacity = {
        link: topology[link[0]]["bytes_per_us"] * 1e6 for links in flows.values() for link in links
    }
    now = finished = 0.0
    while left:
        rates = fair_rates({pair: flows[pair] for pair in left}, capacity)
        step = min(size / rates[pair] for pair, size in left.items())
        now += step
        for pair, rate in rates.items():
            left[pair] -= step * rate
            if left[pair] <= 0.001 * messages[pair]:
                del left[pair]
                latency = topology["base_latency_ns"] + topology[link_class(pair)]["latency_ns"]
                finished = max(finished, now + latency * 1e-9)
    return finished


def simulated_seconds(phases, topology):
    """Every rank has a link into its node and one out of it, each full duplex. A phase starts when
    the last has ended everywhere."""
    return sum(phase_seconds(messages, topology) for messages in phases)
