"""One random program, with all that decides how it is compiled and called."""

import random
import types
from dataclasses import dataclass, field, fields, replace

import numpy as np

from fuzzing import thresholds

SIMULATED = 0.15  # the share of samples that run on the simulated GPU
OPTIMISED = 0.4  # the share that LLVM optimises, which doubles the time that one takes
# How often each check is drawn. The rarer ones take the longest to compile.
DERIVATIVES = {"grad": 8, "vjp": 3, "jvp": 2, "lanes": 1, "jvp_lanes": 0.6, "jacobian": 0.3}
DERIVATIVES |= {"budget": 0.8, "hvp": 0.7, "nested": 0.3, "inside": 0.4}


class Unfit(Exception):
    """The oracle cannot judge this: it is not a valid program, or rounding decides too much."""


@dataclass(frozen=True)
class Sample:
    """Python source defines `program`, and `arguments(draw)`, which takes `Inputs`.

    To be differentiated, `program` returns a number and an array.
    """

    seed: int
    source: str
    check: str = "jit"  # a method of `transforms.Trial`
    wrt: tuple = ()
    calls: int = 1  # each with other inputs
    options: dict = field(default_factory=dict)
    compiles: bool = True  # if not, only the interpreted tier is judged
    inline: bool = True  # if not, every helper is compiled and differentiated as a function
    optimised: bool = True  # if not, LLVM only translates what the compiler's own passes made
    threads: int = 1  # above one, even the shortest parallel loop is shared out
    thresholds: tuple = ()  # the names of those that are moved
    single: bool = False  # some of it is computed in float32
    typed: bool = False  # no paths join, so even its scalars have CPython's types
    orderly: bool = False  # on the CPU, an error leaves its arguments as CPython does
    duals: bool = False  # it also runs on dual numbers, which are more exact than differences

    @property
    def costly(self):
        """Whether its check compiles so much code that its program should be short."""
        return self.check in ("budget", "hvp", "nested", "inside")

    def load(self, path="<random program>"):
        module = types.ModuleType(__name__)
        exec(compile(self.source, path, "exec"), vars(module))
        return module

    def varied(self, **weights):
        """With random settings, and one of the checks that are named."""
        rng = random.Random(f"settings {self.seed}")
        (check,) = rng.choices(list(weights), list(weights.values()))
        options = {"device": "cuda-sim"} if rng.random() < SIMULATED else {}
        options |= {"strict_float": True} if rng.random() < 0.1 else {}
        options |= {"check_bounds": False} if rng.random() < 0.07 else {}
        inline = rng.random() < 0.6
        threads = rng.randint(1, 3)
        options |= {"fallback": False}  # or a refusal would pass for a compiled result
        settings = {"inline": inline, "threads": threads, "thresholds": thresholds.draw(rng)}
        settings["optimised"] = rng.random() < OPTIMISED
        return replace(self, check=check, options=options, **settings)

    def __str__(self):
        stated = {each.name: getattr(self, each.name) for each in fields(self)}
        return f"# {dict(each for each in stated.items() if each[0] != 'source')}\n{self.source}"


class Inputs:
    """The numbers of one call. `finish` is applied to each array of floats that is drawn."""

    def __init__(self, seed, call, finish=lambda floats: floats):
        self.rng, self.finish = np.random.default_rng([seed, call]), finish

    def floats(self, *shape, low=-1.0, high=1.0):
        return self.finish(self.rng.uniform(low, high, shape))

    def special(self, *shape):
        """Floats with many zeros and ties among them, or nothing but zeros."""
        values = [0.0, -0.0, 0.0, 0.5, 0.5, -0.5, self.rng.uniform(-1, 1)]
        return self.finish(self.among(values[: self.among([2, 7, 7])], *shape))

    def repeated(self, n):
        """A symmetric matrix whose eigenvalues repeat, and may be small or zero."""
        turn = np.linalg.qr(self.rng.normal(size=(n, n))).Q if self.int(0, 2) else np.eye(n)
        values = self.among([0.0, 0.0, 1.0, 1.0, -0.5], n) * self.among([1.0, 1.0, 1e-4, 0.0])
        return self.finish(turn * values @ turn.T)

    def float(self):
        return self.floats(1, low=0.2, high=0.9).tolist()[0]

    def ints(self, low, high, *shape):
        return self.rng.integers(low, high, shape)

    def int(self, low, high):
        return int(self.rng.integers(low, high))

    def among(self, choices, *shape):
        picked = self.ints(0, len(choices), *shape)
        return np.array(choices)[picked] if shape else choices[picked]
