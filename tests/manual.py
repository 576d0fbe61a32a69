"""The registry's public functions, and the manual's tables of them. Run this to rewrite them."""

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
import scipy.interpolate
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
REFERENCE = PAGE.with_name("functions.md")
OVERVIEW = "| Module or class | What compiles |"
MOST_NAMES = 15  # in a row of the overview
DISTRIBUTIONS = scipy.stats.rv_continuous, scipy.stats.rv_discrete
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
    "poly1d.": np.poly1d,
    "np.random.": np.random,
    "SeedSequence.": np.random.SeedSequence,
    "Generator.": np.random.Generator,
    "RandomState.": np.random.RandomState,
    "scipy.fft.": scipy.fft,
    "scipy.fftpack.": scipy.fftpack,
    "scipy.integrate.": scipy.integrate,
    "scipy.interpolate.": scipy.interpolate,
    "PPoly.": scipy.interpolate.PPoly,
    "scipy.linalg.": scipy.linalg,
    "scipy.ndimage.": scipy.ndimage,
    "scipy.signal.": scipy.signal,
    "scipy.signal.windows.": scipy.signal.windows,
    "scipy.spatial.distance.": scipy.spatial.distance,
    "scipy.special.": scipy.special,
    "scipy.stats.": scipy.stats,
    "multivariate_normal.": type(scipy.stats.multivariate_normal),
    "dirichlet.": type(scipy.stats.dirichlet),
    "multinomial.": type(scipy.stats.multinomial),
    "gaussian_kde.": scipy.stats.gaussian_kde,
    "cmath.": cmath,
    "operator.": operator,
    "random.": random,
    "random.Random.": random.Random,
}


class Entry(NamedTuple):
    prefix: str
    name: str
    implementation: Implementation

    @property
    def is_method(self):
        return isinstance(OWNERS[self.prefix], type)

    @property
    def is_ufunc(self):
        is_elementwise = self.implementation.arrays is Arrays.ELEMENTWISE
        return isinstance(self.implementation.target, np.ufunc) and is_elementwise

    @property
    def is_scalar_type(self):
        target = self.implementation.target
        return isinstance(target, type) and issubclass(target, np.generic)

    @property
    def arguments(self):
        target = self.implementation.target
        if id(target) in FROM_CONSTANTS:
            return "All, as constants"
        if self.is_ufunc or self.is_scalar_type or isinstance(target, DISTRIBUTIONS):
            return "The usual"
        names = inspect.signature(self.implementation.function).parameters.values()
        stars = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
        shown = [stars.get(each.kind, "") + each.name for each in names]
        shown = shown[self.implementation.emits_ir + self.is_method :]
        return f"`{', '.join(shown)}`" if shown else ""


def supported():
    for prefix, owner in OWNERS.items():
        public = (name for name in dir(owner) if not name.startswith("_"))
        for name in sorted(set(public) & set(getattr(owner, "__all__", dir(owner)))):
            member = inspect.getattr_static(owner, name, None)
            if implementation := find(member):
                yield Entry(prefix, name, implementation)


def by_owner():
    groups = defaultdict(list)
    for entry in supported():
        groups[entry.prefix.rstrip(".")].append(entry)
    return groups


def overview():
    text = f"{OVERVIEW}\n| --- | --- |\n"
    for owner, entries in by_owner().items():
        link = f"[`{owner}`]({REFERENCE.name}#{owner.replace('.', '').lower()})"
        shown = ", ".join(f"`{each.name}`" for each in entries)
        shown = shown if len(entries) <= MOST_NAMES else f"{len(entries)} functions"
        text += f"| {link} | {shown} |\n"
    return text


def reference():
    text = ""
    for owner, entries in by_owner().items():
        text += f"\n## {owner}\n\n| Name | Arguments | Complex |\n| --- | --- | --- |\n"
        for each in entries:
            takes_complex = "Yes" * (id(each.implementation.target) in FORMS)
            text += f"| `{each.name}` | {each.arguments} | {takes_complex} |\n"
    return text


def current():
    """Each page, with what follows its prose written afresh."""
    prose = (
        PAGE.read_text().partition(OVERVIEW)[0],
        REFERENCE.read_text().partition("\n## ")[0],
    )
    return {PAGE: prose[0] + overview(), REFERENCE: prose[1] + reference()}


if __name__ == "__main__":
    for page, text in current().items():
        page.write_text(text)
