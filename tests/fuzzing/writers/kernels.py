"""Writes random kernels that are free of races by construction, and full of hazards.

Within one loop over threads an array is only read, only accumulated into, or stored to at a
different element by each thread. Between loops, anything goes.
"""

import random

from fuzzing.samples import Sample

SIZE = 96
RANGES = [(0, 96), (0, 96), (0, 32), (32, 64), (64, 96), (32, 96), (0, 1), (5, 40)]
ARRAYS = ["p[{}]", "q[{}]", "ring[{slot}, {}]", "out[b, {}]"]


def draw(seed):
    sample = Sample(seed, _source(seed), wrt=(0, 1, 3), calls=2)
    return sample.varied(jit=6, grad=3, vjp=0.5, jvp=1, jvp_lanes=0.3)


def _source(seed):
    writer = _Writer(random.Random(seed))
    lines = [
        "import math",
        "from retrograd import blocks, private, shared, threads",
        "def arguments(draw):",
        f"    x, out = draw.floats({SIZE}), draw.floats(2, {SIZE})",
        f"    return x, out, draw.ints(0, {SIZE}, {SIZE}), draw.float(), draw.int(0, 4)",
        "def program(x, out, where, scale, n):",
        "    total = 0.0",
        "    for b in blocks(2):",
        f"        p, q, ring = shared({SIZE}), shared({SIZE}), shared((3, {SIZE}))",
        f"        mine, level = private({SIZE}), 0.5",
        *_indented(writer.statements(writer.rng.randint(1, 4), []), 2),
        f"        for t in threads({SIZE}):",
        "            total += level + mine[t] + p[t] * q[95 - t] + ring[t % 3, t] * out[b, t]",
        "    return total, out",
    ]
    return "\n".join(lines) + "\n"


def _indented(lines, levels=1):
    return ["    " * levels + line for line in lines]


class _Writer:
    def __init__(self, rng):
        self.rng = rng

    def statements(self, count, trips):
        kinds = [self.thread_loop] * 5 + [self.uniform]
        if len(trips) < 2:
            kinds += [self.loop, self.branch, self.pipeline]
        return [line for _ in range(count) for line in self.rng.choice(kinds)(trips)]

    def element(self, array, index, trips):
        slot = f"({self.rng.choice([*trips, 'b'])} + {self.rng.randrange(3)}) % 3"
        return array.format(index, slot=slot)

    def own_index(self, trips):
        shift = self.rng.choice(["1", "32", "b", *trips])
        return self.rng.choice(["t", "t", "95 - t", "t ^ 1", f"(t + {shift}) % {SIZE}"])

    def any_index(self, trips):
        return self.rng.choice([self.own_index(trips)] * 3 + ["t // 2", "7", "where[t]"])

    def value(self, arrays, trips):
        first, second = (
            self.element(self.rng.choice([*arrays, "x[{}]"]), self.any_index(trips), trips)
            for _ in range(2)
        )
        forms = ["{} + x[t]", "math.sin({}) * scale + mine[t]", "0.5 * {} * math.cos({}) + level"]
        return self.rng.choice(forms).format(first, second)

    def thread_loop(self, trips):
        target, *others = self.rng.sample(ARRAYS, len(ARRAYS))
        value = self.value(others, trips)
        line = self.rng.choice(
            [f"{self.element(target, self.own_index(trips), trips)} = {value}"] * 3
            + [f"{self.element(target, self.any_index(trips), trips)} += {value}"]
            + [f"mine[t] = {value}", f"total += {value}"]
        )
        guard = self.rng.choice(["", "", "", "t % 2 == 0", "t < 20 * n", "x[t] > 0"])
        body = [f"if {guard}:", *_indented([line])] if guard else [line]
        return [f"for t in threads{self.rng.choice(RANGES)}:", *_indented(body)]

    def uniform(self, trips):
        element = self.element(self.rng.choice(ARRAYS), self.rng.choice([0, 7, 40]), trips)
        forms = ["level = math.sin({})", "{} = level * scale", "{} += level"]
        return [self.rng.choice(forms).format(element)]

    def around(self, trips, body):
        name = f"k{len(trips)}"
        inside = _indented(body([*trips, name]))
        if self.rng.random() < 0.25:
            header = f"while {name} * {name} < 9 * n:  # keep"
            return [f"{name} = 0", header, *inside, f"    {name} += 1  # keep"]
        return [f"for {name} in range({self.rng.choice(['n', '2 * n', '5'])}):", *inside]

    def loop(self, trips):
        return self.around(trips, lambda inner: self.statements(self.rng.randint(1, 3), inner))

    def branch(self, trips):
        test = self.rng.choice(["b == 0", "n > 1", "level > 0.2", *(f"{k} % 2" for k in trips)])
        then, otherwise = (self.statements(self.rng.randint(1, 2), [*trips, "b"]) for _ in range(2))
        return [f"if {test}:", *_indented(then), "else:", *_indented(otherwise)]

    def pipeline(self, trips):
        producers, consumers = self.rng.sample([0, 32, 64], 2)
        slots, lag = self.rng.randint(1, 3), self.rng.randint(0, 1)

        def stages(inner):
            k = inner[-1]
            return [
                f"for t in threads({producers}, {producers + 32}):",
                f"    ring[({k} + {lag}) % {slots}, t % 32] = x[t] * ({k} + scale)",
                f"for t in threads({consumers}, {consumers + 32}):",
                f"    mine[t] += math.sin(ring[{k} % {slots}, 31 - t % 32])",
            ]

        return self.around(trips, stages) if self.rng.random() < 0.7 else stages([*trips, "b"])
