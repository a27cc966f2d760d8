"""Small random shapes, arguments and tensors."""

import math

import torch


class Draw:
    def __init__(self, rng):
        self.rng = rng
        self.pick = lambda *choices: rng.choice(choices)

    def chance(self, probability=0.5):
        return self.rng.random() < probability

    def extent(self, least=0):
        return least if self.chance(0.03) else self.pick(1, 2, 2, 3, 4, 4, 5, 6, 6, 7, 8, 12)

    def shape(self, fewest=0, most=3, least=0):
        return [self.extent(least) for _ in range(self.rng.randint(fewest, most))]

    def dim(self, ndim):
        return self.rng.randrange(-max(ndim, 1), max(ndim, 1))

    def dims(self, ndim):
        chosen = self.rng.sample(range(ndim), self.rng.randint(min(ndim, 1), ndim))
        return [dim - ndim * self.chance() for dim in chosen]

    def values(self, shape):
        """Distinct, never 0, and exact in 16 bits when there are few."""
        count = math.prod(shape)
        numbers = [(n + 1) / 4 * self.pick(-1, 1) for n in self.rng.sample(range(count), count)]
        return torch.tensor(numbers, dtype=torch.float64).reshape(shape)

    def indices(self, shape, bound):
        numbers = [self.rng.randrange(bound) for _ in range(math.prod(shape))]
        return torch.tensor(numbers, dtype=torch.int64).reshape(shape)

    def flags(self, shape):
        return self.indices(shape, 4) > self.pick(0, 2)

    def narrower(self, shape):
        """A shape that broadcasts to `shape`."""
        kept = shape[self.rng.randint(0, len(shape)) if self.chance(0.3) else 0 :]
        return [1 if self.chance(0.2) else extent for extent in kept]

    def factors(self, volume, count):
        shape = []
        for _ in range(count - 1):
            shape.append(self.pick(*(n for n in range(1, volume + 1) if volume % n == 0), 1))
            volume //= shape[-1]
        return self.rng.sample([*shape, volume], count)

    def sizes(self, extent):
        if self.chance() and extent:
            count = self.factors(extent, 2)[0]
            return [extent // count] * count
        ends = sorted(self.rng.randint(0, extent) for _ in range(self.rng.randint(0, 3)))
        return [b - a for a, b in zip([0, *ends], [*ends, extent], strict=True)]

    def along(self, least=0):
        """A tensor, one of its dimensions and that one's extent."""
        shape = self.shape(1, least=least)
        dim = self.dim(len(shape))
        return self.values(shape), dim, shape[dim]

    def some(self, **args):
        return {name: value for name, value in args.items() if self.chance()}

    def number(self):
        return self.pick(0, 1, 2, -3, 0.5)
