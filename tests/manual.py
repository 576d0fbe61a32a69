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
import scipy.fftpack
import scipy.integrate
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.spatial
import scipy.special
import scipy.stats

import retrograd  # noqa: F401  (which fills the registry)
from retrograd.library.complex_forms import FORMS
from retrograd.library.constants import FROM_CONSTANTS
from retrograd.library.registry import Arrays, Implementation, find

PAGE = Path(__file__).parents[1] / "docs" / "numpy.md"
HEADING = "## Supported functions\n"
OWNERS = {
    "np.": np,
    "ndarray.": np.ndarray,
    "ufunc.": np.ufunc,
    "np.linalg.": np.linalg,
    "np.fft.": np.fft,
    "np.emath.": np.emath,
    "np.lib.stride_tricks.": np.lib.stride_tricks,
    **{
        f"np.polynomial.{name}.": getattr(np.polynomial, name)
        for name in ("polynomial", "chebyshev", "legendre", "hermite", "hermite_e", "laguerre")
    },
    "np.random.": np.random,
    "Generator.": np.random.Generator,
    "RandomState.": np.random.RandomState,
    "scipy.fft.": scipy.fft,
    "scipy.fftpack.": scipy.fftpack,
    "scipy.integrate.": scipy.integrate,
    "scipy.linalg.": scipy.linalg,
    "scipy.ndimage.": scipy.ndimage,
    "scipy.signal.": scipy.signal,
    "scipy.signal.windows.": scipy.signal.windows,
    "scipy.spatial.distance.": scipy.spatial.distance,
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
BY_NAME_ALONE = "cmath.", "operator.", "scipy.stats.", "np.fft.", "scipy.fft.", "np.emath."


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
        if id(self.implementation.target) in FROM_CONSTANTS:
            return f"`{self.name}`‡"
        if not (is_plain and callable(self.implementation.target)):
            return f"`{self.name}`"
        names = inspect.signature(self.implementation.function).parameters.values()
        shown = ["*" * (each.kind is each.VAR_POSITIONAL) + each.name for each in names]
        return f"`{self.name}({', '.join(shown[self.implementation.emits_ir + self.is_method :])})`"


def supported():
    for prefix, owner in OWNERS.items():
        public = (name for name in dir(owner) if not name.startswith("_"))
        for name in sorted(set(public) & set(getattr(owner, "__all__", dir(owner)))):
            member = inspect.getattr_static(owner, name, None)
            if implementation := find(member):
                yield Entry(prefix, name, implementation)


def table():
    """A row for each group, or for each run of initials in a long one."""
    groups = defaultdict(list)
    for entry in supported():
        groups[entry.group].append(entry)
    text = f"{HEADING}\nA `†` marks those that also take complex values, and a `‡` those whose "
    text += "arguments must be known when\ncompiling. "
    text += "`np.r_`, `np.c_`, `np.s_`, `np.mgrid` and `np.ogrid` can be indexed too.\n"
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
