"""The kinds of random program, and what becomes of one when it is judged."""

import random
import re
import traceback
from collections.abc import Callable
from dataclasses import dataclass

from scipy.stats import binom

from fuzzing import transforms
from fuzzing.ir import nests, parallel_loops, text
from fuzzing.samples import Unfit
from fuzzing.writers import (
    arrays,
    complexes,
    draws,
    ensembles,
    everyday,
    fields,
    indices,
    jumps,
    kernels,
    library,
    loops,
    numbers,
    objects,
    slices,
    special,
)
from retrograd import CompileError
from retrograd.language.errors import Unsupported

# Of each family's programs. Without these, a compiler that refused everything would pass.
CEILINGS = {"refused": 0.1, "skipped": 0.25}
_FLUKE = 1e-4  # the chance that a family at a ceiling is taken to be over it


@dataclass(frozen=True)
class Family:
    share: float
    draw: Callable  # from a seed to a sample
    judge: Callable = transforms.judge
    refusable: bool = False  # whether a refusal is a fair answer

    @property
    def compiled(self):
        """Only programs that run as machine code count towards a run's total."""
        return self.judge is transforms.judge


FAMILIES = {
    "loops": Family(8, loops.draw),
    "arrays": Family(15, arrays.draw, refusable=True),
    "slices": Family(2, slices.draw, refusable=True),
    "indices": Family(22, indices.draw, refusable=True),
    "objects": Family(10, objects.draw, refusable=True),
    "everyday": Family(5, everyday.draw, refusable=True),
    "numbers": Family(22, numbers.draw, refusable=True),
    "jumps": Family(17, jumps.draw),
    "special": Family(10, special.draw),
    "ensembles": Family(15, ensembles.draw, refusable=True),
    "fields": Family(12, fields.draw, refusable=True),
    "complexes": Family(6, complexes.draw, refusable=True),
    "draws": Family(4, draws.draw),
    "library": Family(6, library.draw, refusable=True),
    "kernels": Family(4, kernels.draw),
    "ir-nests": Family(2, nests.draw, nests.judge),
    "ir-races": Family(2, parallel_loops.draw, parallel_loops.judge),
    "ir-text": Family(2, text.draw, text.judge),
}


@dataclass(frozen=True)
class Outcome:
    verdict: str  # "checked", "refused", "skipped" or "failed"
    reason: str = ""  # the same for two samples that fail in the same way
    detail: str = ""


def is_over_ceiling(verdict, times, drawn):
    return binom.sf(times - 1, drawn, CEILINGS[verdict]) < _FLUKE


def family_of(seed, names):
    return random.Random(f"family {seed}").choices(names, [FAMILIES[n].share for n in names])[0]


def draw(name, seed):
    return FAMILIES[name].draw(seed)


def outcome(name, sample):
    try:
        FAMILIES[name].judge(sample)
    except Unfit:
        return Outcome("skipped")
    except Exception as error:
        refused = isinstance(error, CompileError | Unsupported) and FAMILIES[name].refusable
        headline = re.sub(r"\d+", "N", str(error).partition("\n")[0])[:60]
        reason = f"{type(error).__name__}: {headline}"
        return Outcome("refused" if refused else "failed", reason, traceback.format_exc(-6))
    return Outcome("checked")
