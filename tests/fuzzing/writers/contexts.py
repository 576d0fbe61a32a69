"""Makes a sample's program the body of a larger one, where it is compiled in another way."""

import dataclasses
import random

import numpy as np

from fuzzing.samples import Inputs

# `{shared}` calls the body on the arguments, and `{private}` on copies that depend on `e`.
CONTEXTS = {
    "simulation": """
    for e in range(count + 14):
        out[e % count] = 0.5 * out[e % count] + {shared}
""",
    "iteration": """
    e = 0
    while e < count + 11:  # keep
        e += 1  # keep
        total = 0.5 * total + {shared}
""",
    "branch": """
    for e in range(count):
        if e != 1:
            out[e] = total = 0.5 * total + {shared}
""",
    "ensemble": """
    for e in prange(count):
        out[e] = own = {private}
        total += 0.3 * own
""",
    "final sum": """
    for e in prange(count):
        total += {private}
    return total, out
""",
    "kernel": """
    for block in blocks(2):
        for e in threads(3):
            total += 0.1 * {private}
""",
    "recursion": """
    return descend({names}, count - 2), out
def descend({names}, e):
    total = {shared}
    if e > 0:  # keep
        total += 0.5 * descend({names}, e - 1) * math.cos(total)  # keep
    return total
""",
}
PROGRAM = """
import math
import numpy as np
from retrograd import blocks, prange, threads
def program({names}, count):
    total, out = 0.0, np.zeros(count)\
"""


def sometimes_within(sample):
    """A check of budgets always gets a long loop."""
    rng = random.Random(f"context {sample.seed}")
    if sample.check == "budget":
        return _within(sample, rng.choice(["simulation", "iteration"]))
    wanted = sample.check != "jit" and rng.random() < 0.3
    return _within(sample, rng.choice(list(CONTEXTS))) if wanted else sample


def _within(sample, context):
    args = sample.load().arguments(Inputs(sample.seed, 0))
    names = [f"arg{k}" for k in range(len(args))]
    text = PROGRAM + CONTEXTS[context]
    text += "" if "return" in text else "    return total + np.sum(out), out\n"
    source = sample.source.replace("def program(", "def body(")
    source = source.replace("def arguments(", "def arguments_of_body(")
    source += "def arguments(draw):\n    return *arguments_of_body(draw), draw.int(3, 6)\n"
    source += text.format(
        names=", ".join(names),
        shared=f"math.sin(body({', '.join(names)})[0])",
        private=f"math.sin(body({', '.join(map(_copy, names, args))})[0])",
    )
    return dataclasses.replace(sample, source=source, calls=min(sample.calls, 3), orderly=False)


def _copy(name, value):
    if dataclasses.is_dataclass(value):
        fields = (_copy(f"{name}.{field}", each) for field, each in vars(value).items())
        return f"{type(value).__name__}({', '.join(fields)})"
    if isinstance(value, list):
        return f"np.array({name})"
    if isinstance(value, np.ndarray):
        return f"{name} * (1 - 0.05 * e)" if value.dtype.kind in "fc" else f"{name}.copy()"
    return name
