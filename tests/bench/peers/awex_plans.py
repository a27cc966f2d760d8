"""Awex's TransferPlanBuilder on a weight sync of a dense model between two pools."""

import importlib
import importlib.util
import math
import sys
from collections import Counter

import torch
from harness import seconds
from transfer.weight_sync import RANKS_PER_NODE

# The package's __init__ imports a whole serving stack, of which the planner needs nothing.
sys.modules["awex"] = importlib.util.module_from_spec(importlib.util.find_spec("awex"))
plans = importlib.import_module("awex.transfer.transfer_plan")
plans.logger.level = plans.logging.LogLevel.ERROR


def replica(tensor, layout, ranks):
    """One whole copy of the tensor: cut over `ranks`, or for an uncut one, on the only rank."""
    shards = []
    for place, rank in enumerate(ranks):
        cuts = [len(ranks) if axis == "tp" else 1 for axis in layout.split(",")]
        shape = tuple(extent // cut for extent, cut in zip(tensor["shape"], cuts, strict=True))
        shards.append(
            plans.ParameterShardMeta(
                **dict.fromkeys(["tp_rank", "attn_tp_rank"], place),
                **dict.fromkeys(["pp_rank", "ep_rank", "ep_tp_rank", "engine_rank"], 0),
                global_rank=rank,
                world_size=len(ranks),
                name=tensor["name"],
                shape=shape,
                numel=math.prod(shape),
                dtype=torch.bfloat16,
                global_offset=tuple(place % cut * n for n, cut in zip(shape, cuts, strict=True)),
            )
        )
    return plans.ParameterReplicaMeta(shards)


def parameter(tensor, layout, ranks, tp):
    width = tp if "tp" in layout else 1
    replicas = [replica(tensor, layout, ranks[i : i + width]) for i in range(0, len(ranks), width)]
    shape = tuple(tensor["shape"])
    shards = [shard for copy in replicas for shard in copy.shards]
    return plans.ParameterMeta(
        tensor["name"], math.prod(shape), shape, torch.bfloat16, shards, replicas
    )


class Planner:
    """Awex numbers the engines' ranks first, and is told of one engine only."""

    def __init__(self, sync):
        request, width = sync.request(), sync.engine_tp
        self.engine_ranks, self.trainers = sync.engines * width, sync.trainers
        self.builder = plans.TransferPlanBuilder(self.engine_ranks, sync.trainers, sync.engines)
        self.models = (
            [parameter(t, t["to"], range(width), width) for t in request["tensors"]],
            [
                parameter(t, t["from"], request["meshes"][t["mesh"]]["ranks"], sync.tp)
                for t in request["tensors"]
            ],
        )

    def view_seconds(self, rank):
        own = (rank + self.engine_ranks) % (self.engine_ranks + self.trainers)
        return seconds(lambda: self.builder.build_local_transfer_plan(*self.models, own), 3)

    def busiest_link_bytes(self):
        loads = Counter()
        for op in self.builder.build_weights_mapping_operations(*self.models):
            assert op.send_rank // RANKS_PER_NODE != op.recv_rank // RANKS_PER_NODE
            size = math.prod(op.overlap_shape) * torch.bfloat16.itemsize
            loads.update({op.send_rank: size, op.recv_rank: size})
        return max(loads.values())
