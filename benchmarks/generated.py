"""Writes kernels of any length, with nested loops and branches, for timing the compiler."""

import importlib.util
import random

import numpy as np

SCALARS = [f"s{k}" for k in range(8)]
DEEPEST = 3


def source(statements, seed=0):
    """A function `kernel(x, w, n)` of about this many statements, all of which matter."""
    rng = random.Random(seed)
    lines = ["import math", "import numpy as np", "def kernel(x, w, n):", "    y = x.copy()"]
    lines += [f"    {name} = w[{k}]" for k, name in enumerate(SCALARS)]

    def term(counters):
        draw = rng.random()
        if draw < 0.6:
            return rng.choice(SCALARS)
        index = rng.choice(counters) if counters else rng.randrange(8)
        return f"{rng.choice('xyw')}[{index}]"

    def simple(counters):
        target, a, b = rng.choice(SCALARS), term(counters), term(counters)
        weight, draw = round(rng.uniform(0.05, 0.45), 3), rng.random()
        if draw < 0.15:
            element = f"y[{rng.choice(counters) if counters else rng.randrange(8)}]"
            return f"{element} = 0.5 * {element} + {weight} * {a}"
        if draw < 0.3:
            return f"{target} = 0.5 * {target} + {weight} * math.sin({a} * {b})"
        return f"{target} = 0.5 * {target} + {weight} * {a} * {b}"

    def block(count, depth, counters):
        indent = "    " * (depth + 1)
        while count > 0:
            draw, inner = rng.random(), min(count - 1, rng.randint(4, 40 >> depth))
            if depth == DEEPEST or inner < 2 or draw < 0.85:
                lines.append(indent + simple(counters))
                inner = 0
            elif draw < 0.93:
                lines.append(f"{indent}for i{depth} in range(n):")
                block(inner, depth + 1, [*counters, f"i{depth}"])
            else:
                lines.append(f"{indent}if {term(counters)} > {term(counters)}:")
                block(inner // 2, depth + 1, counters)
                lines.append(f"{indent}else:")
                block(inner - inner // 2, depth + 1, counters)
            count -= 1 + inner

    block(statements, 0, [])
    return "\n".join([*lines, f"    return y[0] + {' + '.join(SCALARS)}", ""])


def load(statements, folder):
    """The kernel, imported from a file in `folder`, and arguments for it."""
    path = folder / f"kernel_{statements}.py"
    path.write_text(source(statements))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module.kernel, (np.linspace(0.1, 0.9, 8), np.linspace(0.9, 0.2, 8), 3)
