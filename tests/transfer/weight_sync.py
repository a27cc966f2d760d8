"""Requests that move a real model's weights from a trainer to its inference engines."""

import dataclasses
import json
import random

from support.programs import CASES

MODELS = json.loads((CASES / "models.json").read_text())
RANKS_PER_NODE = 8


@dataclasses.dataclass(frozen=True)
class WeightSync:
    model: str
    pp: int
    dp: int
    tp: int
    engines: int
    engine_tp: int
    fsdp: bool = False  # the trainer also cuts rows over dp
    colocated: bool = False  # the engines run on the trainer's ranks
    # "stacked": a layer's experts are one tensor, cut by expert. "apart": each is a tensor on a
    # mesh of its own. "sliced": each is a tensor that is cut as the dense weights are.
    experts: str = "stacked"
    depth: int = 1  # times the model's layers
    shuffle: int = 0  # if not 0, the seed with which each pool's ranks are put in a random order
    replicas: int = 1  # of the trainer, each on ranks of its own, as with hybrid sharding

    @classmethod
    def draw_overlapping(cls, model, draw):
        trainer = [[1, 2, 3, 4], [1, 2, 3, 4, 6, 8, 16], [1, 2, 4, 8]]
        engines = [[1, 2, 3, 4, 6, 8, 12, 16, 24, 32], [1, 2, 4, 8, 16]]
        layout = [draw.choice(sizes) for sizes in trainer + engines]
        shuffle = draw.randrange(1, 1000) if draw.random() < 0.25 else 0
        return cls(model, *layout, fsdp=draw.random() < 0.7, colocated=True, shuffle=shuffle)

    @property
    def bystander(self):
        """A rank whose view is empty, to ask for the cost alone."""
        return self.trainers + self.engines * self.engine_tp

    @property
    def trainers(self):
        return self.pp * self.replicas * self.dp * self.tp

    def pool(self, name, first, count):
        ranks = list(range(first, first + count))
        if self.shuffle:
            random.Random(f"{self.shuffle} {name}").shuffle(ranks)
        return ranks

    def trainer_ranks(self):
        return self.pool("trainer", 0, self.trainers)

    def stage_ranks(self, stage):
        count = self.trainers // self.pp
        return self.trainer_ranks()[stage * count : (stage + 1) * count]

    def engine_ranks(self):
        first = 0 if self.colocated else self.trainers
        return self.pool("engines", first, self.engines * self.engine_tp)

    def meshes(self):
        pool, width = self.engine_ranks(), self.engine_tp
        heads = min(width, MODELS[self.model].get("kv_heads", width))
        axes = {
            "engines": (f"dp={self.engines},tp={width}", pool),
            "kv": (f"dp={self.engines},tp={heads},copy={width // heads}", pool),
        }
        for stage in range(self.pp):
            mesh = f"replica={self.replicas},dp={self.dp},tp={self.tp}"
            axes[f"stage{stage}"] = (mesh, self.stage_ranks(stage))
        if self.experts == "apart":
            trainers = self.trainer_ranks()
            for place in range(width):
                axes[f"engines.{place}"] = (f"dp={self.engines}", pool[place::width])
            for first in range(0, self.trainers, self.tp):
                axes[f"group{first}"] = (f"tp={self.tp}", trainers[first : first + self.tp])
        return {name: {"mesh": mesh, "ranks": ranks} for name, (mesh, ranks) in axes.items()}

    def placings(self, row, stage):
        """The name, shape, meshes and layouts of each tensor that a row has in one layer."""
        name, shape, count = row["name"], row["shape"], row.get("experts", 0)
        cut = ["tp" if dim == row["tp_dim"] else "None" for dim in range(len(shape))]
        rows = {"tp": "(tp,dp)", "None": "dp"}[cut[0]] if self.fsdp else cut[0]
        trainer = f"stage{stage}"
        engines = "kv" if name.endswith(("k_proj.weight", "v_proj.weight")) else "engines"
        if count and self.experts == "stacked":
            whole = ["tp"] + ["None"] * len(shape)
            yield name.replace(".{e}", ""), [count, *shape], trainer, ["dp", *cut], engines, whole
            return
        for expert in range(count or 1):
            named = name.replace("{e}", str(expert))
            if count and self.experts == "apart":
                group = stage * self.trainers // self.pp + expert * self.dp // count * self.tp
                place = f"engines.{expert * self.engine_tp // count}"
                yield named, shape, f"group{group}", cut, place, ["None"] * len(shape)
            else:
                yield named, shape, trainer, [rows, *cut[1:]], engines, cut

    def tensors(self):
        layers = MODELS[self.model]["layers"] * self.depth
        for row in MODELS[self.model]["tensors"]:
            if "{l}" in row["name"]:
                first, end = row.get("layer_range", [0, layers // self.depth])
                present = range(first * self.depth, end * self.depth)
            else:
                present = [0 if "embed" in row["name"] else layers - 1]
            for layer in present:
                stage = layer * self.pp // layers
                for name, shape, mesh, before, to_mesh, after in self.placings(row, stage):
                    yield {
                        "name": name.format(l=layer),
                        "shape": shape,
                        "dtype": "bf16",
                        "mesh": mesh,
                        "from": ",".join(before),
                        "to_mesh": to_mesh,
                        "to": ",".join(after),
                    }

    def request(self, **fields):
        model = {"meshes": self.meshes(), "tensors": list(self.tensors())}
        return model | {"ranks_per_node": RANKS_PER_NODE} | fields
