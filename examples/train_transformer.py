"""A small transformer, trained with every layout change going through meshplan.

    torchrun --standalone --nproc-per-node 4 examples/train_transformer.py

Parameters are stored sharded over both mesh axes. Activations are sharded by batch over dp, and
over tp by sequence, by head or by hidden unit in turn. Each rank also trains the same model alone,
and the run fails unless the losses match.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Iterator, Sequence

import torch
import torch.distributed as dist
from meshplan.torch import redistribute
from torch import Tensor
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Placement, Replicate, Shard, distribute_tensor
from torch.nn import functional as F

VOCABULARY, WIDTH, HEADS, LAYERS = 32, 32, 8, 2
BATCH, LENGTH = 8, 16

R = Replicate()
WHOLE, STORED, BY_ROW, BY_COLUMN = [R, R], [Shard(0), Shard(0)], [R, Shard(0)], [R, Shard(1)]
BY_BATCH, BY_SEQUENCE, BY_FEATURE = [Shard(0), R], [Shard(0), Shard(1)], [Shard(0), Shard(2)]

Move = Callable[[Tensor, Sequence[Placement]], Tensor]


def initial_parameters() -> dict[str, Tensor]:
    shapes = {"embedding": (VOCABULARY, WIDTH), "head": (WIDTH, VOCABULARY)}
    for layer in range(LAYERS):
        shapes |= {f"{layer}.{name}": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
        shapes |= {f"{layer}.up": (WIDTH, 4 * WIDTH), f"{layer}.down": (4 * WIDTH, WIDTH)}
    return {name: torch.randn(shape).double() / shape[0] ** 0.5 for name, shape in shapes.items()}


def on_tiles(function: Callable[..., Tensor], x: Tensor, *others: Tensor) -> Tensor:
    """Applies a function that needs nothing from other ranks, and keeps the shape of `x`."""
    if not isinstance(x, DTensor):
        return function(x, *others)
    tiles = [t.to_local() for t in (x, *others) if isinstance(t, DTensor)]
    return DTensor.from_local(function(*tiles), x.device_mesh, x.placements)


def attention(*qkv: Tensor) -> Tensor:
    q, k, v = (torch.unflatten(x, 2, (-1, WIDTH // HEADS)).transpose(1, 2) for x in qkv)
    return F.scaled_dot_product_attention(q, k, v, is_causal=True).transpose(1, 2).flatten(2)


def norm(x: Tensor) -> Tensor:
    return on_tiles(lambda tile: F.rms_norm(tile, [WIDTH]), x)


def loss_of(weights: dict[str, Tensor], inputs: Tensor, targets: Tensor, move: Move) -> Tensor:
    def times(x: Tensor, name: str, placements: Sequence[Placement]) -> Tensor:
        return torch.einsum("bsi,io->bso", x, move(weights[name], placements))

    x = move(times(inputs, "embedding", BY_COLUMN), BY_SEQUENCE)
    for layer in range(LAYERS):
        normed = move(norm(x), BY_BATCH)
        heads = on_tiles(attention, *(times(normed, f"{layer}.{w}", BY_COLUMN) for w in "qkv"))
        x = x + move(times(heads, f"{layer}.out", BY_ROW), BY_SEQUENCE)
        hidden = F.gelu(times(move(norm(x), BY_BATCH), f"{layer}.up", BY_COLUMN))
        x = x + move(times(hidden, f"{layer}.down", BY_ROW), BY_SEQUENCE)
    logits = move(times(move(norm(x), BY_BATCH), "head", BY_COLUMN), BY_SEQUENCE)
    picked = on_tiles(lambda tile: tile.log_softmax(2), logits) * move(targets, BY_SEQUENCE)
    return move(-picked.sum(), WHOLE) / (BATCH * LENGTH)


def train(steps: int, place: Move, move: Move) -> Iterator[float]:
    """Learns to count. `place` turns a tensor that every rank has into one of this run's."""
    torch.manual_seed(0)
    weights = {n: place(w, STORED).requires_grad_() for n, w in initial_parameters().items()}
    optimizer = torch.optim.Adam(weights.values(), lr=0.02)
    for _ in range(steps):
        tokens = (torch.randint(VOCABULARY, (BATCH, 1)) + torch.arange(LENGTH + 1)) % VOCABULARY
        text = F.one_hot(tokens, VOCABULARY).double()
        loss = loss_of(weights, place(text[:, :-1], BY_BATCH), place(text[:, 1:], BY_BATCH), move)
        optimizer.zero_grad()
        torch.autograd.backward(loss)
        optimizer.step()
        yield loss.item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=8)
    steps = parser.parse_args().steps

    dist.init_process_group("gloo")
    tp = 2 if dist.get_world_size() % 2 == 0 else 1
    mesh = init_device_mesh("cpu", (dist.get_world_size() // tp, tp), mesh_dim_names=("dp", "tp"))

    def place(tensor: Tensor, placements: Sequence[Placement]) -> Tensor:
        return distribute_tensor(tensor, mesh, placements, src_data_rank=None)

    def move(tensor: Tensor, placements: Sequence[Placement]) -> Tensor:
        assert isinstance(tensor, DTensor)
        return redistribute(tensor, placements)

    alone = list(train(steps, place=lambda x, _: x, move=lambda x, _: x))
    for step, (loss, expected) in enumerate(zip(train(steps, place, move), alone, strict=True)):
        if dist.get_rank() == 0:
            print(f"step {step}: loss {loss:.9f}, in one process {expected:.9f}", flush=True)
        torch.testing.assert_close(loss, expected, rtol=1e-9, atol=0)
    if dist.get_rank() == 0:
        print("The losses match.")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
