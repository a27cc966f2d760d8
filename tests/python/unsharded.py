"""Random layouts, and their tiles as cut from the unsharded tensor without meshplan's help."""

import dataclasses
import itertools
import math
import os

import torch
from meshplan import Layout, Mesh

SEED = int(os.environ.get("MESHPLAN_TEST_SEED", "1"))
SOAK = int(os.environ.get("MESHPLAN_TEST_SOAK", "1"))  # times as many random cases

MESH_SIZES = {1: [(1,)], 2: [(2,), (1, 2)], 3: [(3,)], 4: [(4,), (2, 2), (2, 1, 2)]}
MESH_SIZES |= {6: [(2, 3), (3, 2)], 8: [(8,), (2, 4), (4, 2), (2, 2, 2), (2, 2, 2)]}


def chunks(indices, parts):
    step = -(-len(indices) // parts)
    return [indices[i * step : (i + 1) * step] for i in range(parts)]


def select(tensor, indices):
    for dim, kept in enumerate(indices):
        tensor = tensor.index_select(dim, torch.tensor(kept, dtype=torch.int64))
    return tensor


@dataclasses.dataclass
class Spread:
    axes: dict
    ranks: list
    dims: list
    pending: dict = dataclasses.field(default_factory=dict)

    @property
    def layout(self):
        return Layout.from_dims(Mesh(self.axes, self.ranks), self.dims, self.pending)

    def point(self, rank):
        points = list(itertools.product(*map(range, self.axes.values())))
        return dict(zip(self.axes, points[self.ranks.index(rank)], strict=True))

    def tile(self, tensor, rank):
        if rank not in self.ranks:
            return tensor.new_empty(0)
        indices = []
        for extent, factors in zip(tensor.shape, self.dims, strict=True):
            runs = [range(extent)]
            for factor in factors:
                if isinstance(factor, int):
                    runs = [block for run in runs for block in chunks(run, factor)]
                else:
                    runs = [
                        chunks(run, self.axes[factor])[self.point(rank)[factor]] for run in runs
                    ]
            indices.append([index for run in runs for index in run])
        return select(tensor, indices)

    def shards(self, dim):
        return math.prod(self.axes.get(factor, factor) for factor in self.dims[dim])


def random_mesh(rng, world_size, whole=False):
    size = world_size if whole or rng.random() < 0.7 else rng.choice(list(MESH_SIZES))
    size = size if size <= world_size else world_size
    ranks = rng.sample(range(world_size), size)
    axes = dict(zip("abc", rng.choice(MESH_SIZES[size]), strict=False))
    return axes, ranks if rng.random() < 0.5 else sorted(ranks)


def random_spread(rng, mesh, ndim, pending=None, blocks=False):
    axes, ranks = mesh
    dims = [[] for _ in range(ndim)]
    for axis in rng.sample(list(axes), len(axes)):
        if ndim and axis not in (pending or {}) and rng.random() < 0.8:
            rng.choice(dims).extend([rng.choice([2, 3])] * (blocks and rng.random() < 0.3) + [axis])
    return Spread(axes, ranks, dims, pending or {})


def random_shape(rng, spreads, even):
    least = [math.lcm(*(s.shards(dim) for s in spreads)) for dim in range(len(spreads[0].dims))]
    if even:
        return [extent * rng.choice([1, 1, 2, 3]) for extent in least]
    return [rng.choice([0, 1, 2, 5, 7, 9, 13, 13, 17, extent, extent + 1]) for extent in least]


def random_values(rng, shape, dtype=torch.float64, low=-50, high=50):
    generator = torch.Generator().manual_seed(rng.getrandbits(32))
    return torch.randint(low, high, tuple(shape), generator=generator).to(dtype)


def scrambled(rng, tensor):
    """The same values, perhaps with other strides and gaps between them."""
    if tensor.ndim == 0 or rng.random() < 0.5:
        return tensor
    order = rng.sample(range(tensor.ndim), tensor.ndim)
    room = tensor.new_zeros([2 * tensor.shape[dim] + 1 for dim in order])
    view = room[(slice(1, None, 2),) * tensor.ndim].permute([order.index(d) for d in sorted(order)])
    return view.copy_(tensor)


def assert_same(got, expected, case=""):
    assert (got.shape, got.dtype) == (expected.shape, expected.dtype), case
    bits = (
        t.detach().flatten().clone(memory_format=torch.contiguous_format) for t in (got, expected)
    )
    same = torch.equal(*(t.view(torch.uint8) for t in bits)) if got.numel() else True
    assert same or torch.equal(got, expected), f"{case}\n{got}\n{expected}"
