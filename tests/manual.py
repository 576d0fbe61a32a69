"""The public functions of the registry, and the manual's table of them. Run this to rewrite it."""

import cmath
import inspect
import operator
import random
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.signal
import scipy.special
import scipy.stats

import retrograd  # noqa: F401  (which fills the registry)
from retrograd.library.complex_forms import FORMS
from retrograd.library.registry import Arrays, Implementation, find

PAGE = Path(__file__).parents[1] / "docs" / "numpy.md"
HEADING = "## Supported functions\n"
OWNERS = {
    "np.": np,
    "ndarray.": np.ndarray,
    "ufunc.": np.ufunc,
    "np.linalg.": np.linalg,
    "np.fft.": np.fft,
    "np.random.": np.random,
    "Generator.": np.random.Generator,
    "RandomState.": np.random.RandomState,
    "scipy.fft.": scipy.fft,
    "scipy.linalg.": scipy.linalg,
    "scipy.signal.": scipy.signal,
    "scipy.special.": scipy.special,
    "scipy.stats.": scipy.stats,
    "multivariate_normal.": type(scipy.stats.multivariate_normal),
    "dirichlet.": type(scipy.stats.dirichlet),
    "cmath.": cmath,
    "operator.": operator,
    "random.": random,
    "random.Random.": random.Random,
}
# Those whose arguments are the usual ones, so that the table need not show them.
BY_NAME_ALONE = "cmath.", "operator.", "scipy.stats.", "np.fft.", "scipy.fft."


class Entry(NamedTuple):
    prefix: str
    name: str
    implementation: Implementation

    @property
    def is_method(self):
        return isinstance(OWNERS[self.prefix], type)

    @property
    def group(self):
        target = self.implementation.target
        if isinstance(target, np.ufunc) and self.implementation.arrays is Arrays.ELEMENTWISE:
            return f"`{self.prefix}*`, ufuncs"
        is_scalar = isinstance(target, type) and issubclass(target, np.generic)
        return "Scalar types" if is_scalar else f"`{self.prefix}*`"

    def __str__(self):
        is_plain = self.group.endswith("*`") and self.prefix not in BY_NAME_ALONE
        if not (is_plain and callable(self.implementation.target)):
            return f"`{self.name}`"
        names = inspect.signature(self.implementation.function).parameters.values()
        shown = ["*" * (each.kind is each.VAR_POSITIONAL) + each.name for each in names]
        return f"`{self.name}({', '.join(shown[self.implementation.emits_ir + self.is_method :])})`"


def supported():
    for prefix, owner in OWNERS.items():
        for name in sorted(name for name in dir(owner) if not name.startswith("_")):
            member = inspect.getattr_static(owner, name, None)
            if implementation := find(member):
                yield Entry(prefix, name, implementation)


def table():
    """A row for each group, or for each run of initials in a long one."""
    groups = defaultdict(list)
    for entry in supported():
        groups[entry.group].append(entry)
    text = f"{HEADING}\nA `†` marks those that also take complex values. "
    text += "`np.r_`, `np.c_`, `np.s_`, `np.mgrid` and `np.ogrid`\ncan be indexed too.\n"
    text += "\n| Group | Names, with the arguments that they take |\n| --- | --- |\n"
    for group, entries in groups.items():
        rows = defaultdict(list)
        for entry in entries:
            mark = "†" * (id(entry.implementation.target) in FORMS)
            rows[entry.name[0] if group == "`np.*`" else ""].append(f"{entry}{mark}")
        for initial, names in rows.items():
            text += f"| {group.replace('*', initial + '*')} | {' '.join(names)} |\n"
    return text


def current():
    return PAGE.read_text().partition(HEADING)[0] + table()


if __name__ == "__main__":
    PAGE.write_text(current())
