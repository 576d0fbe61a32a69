"""Random programs of classes, containers, exceptions and generators, which print as they go."""

import contextlib
import io
import random
import tempfile
from pathlib import Path

import numpy as np
from differential import load, outcome

import retrograd as rg

HEADER = """
from collections import defaultdict, deque
import math

class Stop(Exception):
    pass

class Cell:
    def __init__(self, value):
        self.value, self.past, self.last = value, [], None
    def push(self, value):
        self.past.append(self.value)
        self.value = self.last = math.sin(value)
        return self.value

class Loud(Cell):
    def push(self, value):
        print(f"push {len(self.past)}")
        if value > 0.8:
            raise Stop("too large")
        return 2 * super().push(value)

def positives(x):
    for value in x:
        if value > 0:
            yield value

def program(x):
    a, n = x[0], 1
    cell, loud, items, table, window = Cell(x[1]), Loud(x[2]), [x[3]], {0: x[0]}, deque([x[1]], 3)
"""
FOOTER = """    print(n, len(items), sorted(table), len(cell.past))
    return a + cell.value * loud.value + sum(items) + sum(table.values()) + sum(window)
"""
NUMBERS = (
    "a",
    "x[n]",
    "items[-1]",
    "items[n]",
    "items.pop()",
    "table[n]",
    "table.get(n, a)",
    "window[0]",
    "cell.push(a)",
    "loud.push(x[n % 4])",
    "(cell.last or 0.5)",
    "sum(v * a for v in loud.past)",
)
STATEMENTS = (
    "a = math.sin({0} * {1})",
    "a += {0}",
    "n = (n + 2) % 5",
    "items.append({0})",
    "items.insert(n, {0})",
    "items = [v * a for v in items if v > -0.5]",
    "table[n] = {0}",
    "table.pop(n, None)",
    "window.appendleft({0})",
    "cell.value = {0}",
    "print('at', n, len(items))",
    "if {0} > 0.6: raise Stop('enough')",
)


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def filled(self, template):
        return template.format(*self.random.choices(NUMBERS, k=2))

    def block(self, depth, jumps):
        lines = [line for _ in range(self.random.randint(1, 3)) for line in self.one(depth, jumps)]
        if jumps and self.random.random() < 0.3:
            lines.append(f"if a > 0.3: {self.random.choice(jumps)}")
        return ["    " + line for line in lines]

    def one(self, depth, jumps):
        pick = self.random.choice
        sort = pick(["plain"] * 3 + ["if", "for", "try", "try"] * (depth < 3))
        if sort == "plain":
            return [self.filled(pick(STATEMENTS))]
        if sort == "if":
            return [self.filled("if {0} > 0:"), *self.block(depth + 1, jumps)]
        if sort == "for":
            head = pick(["for _ in range(n):", "for a in positives(x):", "for a in items[:3]:"])
            return [head, *self.block(depth + 1, ["break", "continue", "return a"])]
        caught = pick(["Stop", "LookupError", "(Stop, IndexError, KeyError)"])
        lines = ["try:", *self.block(depth + 1, jumps), f"except {caught}:"]
        lines += self.block(depth + 1, jumps)
        for clause in ("else:", "finally:"):
            if self.random.random() < 0.25:
                lines += [clause, *self.block(3, [])]
        return lines


def source(seed):
    """Nothing escapes from it, so that every `finally` runs and every call has a derivative."""
    writer = Writer(seed)
    body = [line for _ in range(2) for line in writer.block(1, [])]
    lines = ["try:", *body, "except (Stop, LookupError):", "    print('stopped')"]
    return HEADER + "".join(f"    {line}\n" for line in lines) + FOOTER


def observed(f, x):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        return *outcome(lambda: f(x.copy())), printed.getvalue()


def check(text, seed):
    """The value, the gradient and what is printed, against CPython and differences."""
    rng = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as folder:
        program = load(Path(folder) / "everyday.py", text).program
        compiled = rg.value_and_grad(rg.jit(program))
        with contextlib.redirect_stdout(io.StringIO()):
            compiled(np.zeros(4))  # so that a refusal shows its message
        for x, direction in rng.uniform(-1, 1, (6, 2, 4)):
            (value, gradient), *rest = observed(compiled, x)
            wanted, *due = observed(program, x)
            assert rest == due
            np.testing.assert_allclose(value, wanted, rtol=1e-10, atol=1e-12)
            above, below = (observed(program, x + h * direction)[0] for h in (1e-7, -1e-7))
            np.testing.assert_allclose(gradient @ direction, (above - below) / 2e-7, 1e-5, 1e-6)
