"""Writes integer code with every sort of jump, and variables that are not always assigned."""

import random

from fuzzing.samples import Sample

ARGUMENTS = """\
def arguments(draw):
    return draw.ints(0, 9, 2) * [1, 0], draw.int(0, 7), draw.int(0, 5)
"""


def draw(seed):
    return Sample(seed, ARGUMENTS + _Writer(seed).source, calls=12, orderly=True).varied(jit=1)


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        body = self.block(1, looping=False)
        ending = [f"    return {self.number()}", "    c = i = 0  # keeps them local"]
        self.source = "\n".join(["def program(x, a, b):", *body, *ending, ""])

    def number(self):
        p, q = self.random.choices(["a", "b", "c", "i", "x[0]", "3"], [12, 12, 1, 1, 8, 4], k=2)
        return self.random.choice([f"({p} + 2 * {q} + 1) % 7", f"({p} or {q})", p])

    def test(self):
        simple = f"{self.number()} {self.random.choice(['<', '!=', '>='])} {self.number()}"
        return self.random.choice([simple, f"{simple} and (c := {self.number()}) > 1", "a % 2"])

    def block(self, depth, looping):
        count = self.random.randint(1, 3)
        lines = [line for _ in range(count) for line in self.statement(depth, looping)]
        if looping and self.random.random() < 0.3:
            lines.append("    " * depth + self.random.choice(["break", "continue", "return a"]))
        return lines

    def statement(self, depth, looping):
        pad, pick = "    " * depth, self.random.choice
        sort = pick(["set", "set", "jump"] + ["if", "if", "for", "while"] * (depth < 4))
        if sort == "set" or (sort == "jump" and depth == 1):
            return [f"{pad}{pick(['a', 'b', 'c', 'i', 'x[0]'])} = {self.number()}"]
        if sort == "jump":
            jumps = [f"return {self.number()}", f"assert {self.test()}"]
            return [pad + pick(jumps + ["break", "continue"] * 2 * looping)]
        if sort == "if":
            head = [f"{pad}if {self.test()}:"]
        elif sort == "for":
            head = [f"{pad}for i in {pick(['range(a % 4)', 'range(2)', '(1, b)', 'range(0)'])}:"]
        else:
            fuel = [f"{pad}    x[1] += 1  # keep", f"{pad}    if x[1] > 9: break  # keep"]
            head = [f"{pad}while {pick([self.test(), 'True'])}:", *fuel]
        lines = head + self.block(depth + 1, looping or sort != "if")
        if self.random.random() < 0.4:
            lines += [f"{pad}else:", *self.block(depth + 1, looping)]
        return lines
