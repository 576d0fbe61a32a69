"""The registry's public functions, and the manual's page of them. Run this to rewrite the page."""

import cmath
import inspect
import operator
import random
import re
import textwrap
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
from retrograd.frontend.intrinsics.complexes.protocols import EMITTERS
from retrograd.library.complex_forms import FORMS
from retrograd.library.constants import FROM_CONSTANTS
from retrograd.library.registry import Arrays, Implementation, find

PAGE = Path(__file__).parents[1] / "docs" / "functions.md"
MARK = "<!-- tests/manual.py writes the rest of this page. -->"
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

# By title, the start of the prefixes that a chapter takes. The first that matches wins.
CHAPTERS = {
    "Linear algebra": ("np.linalg.", "scipy.linalg."),
    "Fourier transforms": ("np.fft.", "scipy.fft"),
    "Random numbers": ("np.random.", "SeedSequence.", "Generator.", "RandomState.", "random."),
    "Polynomials and interpolation": ("np.polynomial.", "poly1d.", "scipy.interpolate.", "PPoly."),
    "Signals and images": ("scipy.signal.", "scipy.ndimage."),
    "Special functions": ("scipy.special.", "np.emath.", "cmath."),
    "Statistics": ("scipy.stats.", "multi", "dirichlet.", "gaussian_kde."),
    "Arrays": ("np.", "ndarray.", "ufunc."),
    "Other modules": ("",),
}
# NumPy's main module is too large for one table.
TOPICS = {
    "making arrays": """arange array asanyarray asarray ascontiguousarray asfortranarray astype copy
        diag diagflat empty empty_like eye fromfunction fromiter full full_like geomspace identity
        linspace logspace meshgrid ndarray ones ones_like tri tril triu zeros zeros_like""",
    "shapes": """atleast_1d atleast_2d atleast_3d broadcast_arrays broadcast_shapes broadcast_to
        expand_dims flip fliplr flipud matrix_transpose moveaxis ndim permute_dims ravel reshape
        resize roll rollaxis rot90 shape size squeeze swapaxes transpose""",
    "joining and splitting": """append array_split block column_stack concat concatenate delete
        dsplit dstack hsplit hstack insert pad repeat split stack tile trim_zeros vsplit vstack""",
    "indices and selection": """argwhere choose compress copyto diag_indices diag_indices_from
        diagonal extract fill_diagonal flatnonzero indices ix_ ndenumerate ndindex nonzero piecewise
        place put put_along_axis putmask ravel_multi_index select take take_along_axis tril_indices
        tril_indices_from triu_indices triu_indices_from unravel_index where""",
    "reductions and statistics": """all amax amin any argmax argmin average bincount corrcoef
        count_nonzero cov cumprod cumsum histogram histogram2d max mean median min percentile prod
        ptp quantile std sum var nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian
        nanmin nanpercentile nanprod nanquantile nanstd nansum nanvar""",
    "sorting and sets": """argpartition argsort digitize intersect1d isin lexsort partition
        searchsorted setdiff1d setxor1d sort sort_complex union1d unique""",
    "products": "cross dot einsum inner kron matmul outer tensordot trace vdot vecdot",
    "differences, signals and polynomials": """bartlett blackman convolve correlate diff ediff1d
        gradient hamming hanning interp kaiser poly poly1d polyadd polyder polyfit polyint polymul
        polysub polyval roots trapezoid unwrap vander""",
    "types and output": """array2string array_repr array_str dtype finfo iinfo iscomplexobj
        isrealobj isscalar issubdtype result_type save savetxt savez savez_compressed
        set_printoptions seterr""",
}
TOPIC_OF = {name: topic for topic, names in TOPICS.items() for name in names.split()}
OTHER_TOPIC = "elementwise and other functions"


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
    def family(self):
        """What it is listed as, if it has no arguments of its own to show."""
        target = self.implementation.target
        if id(target) in FROM_CONSTANTS:
            return "With any arguments that are known when compiling"
        if self.is_ufunc:
            return f"Ufuncs, real {'or complex' if self.takes_complex else 'only'}"
        if self.is_scalar_type:
            return "Scalar types"
        if inspect.isgetsetdescriptor(inspect.getattr_static(OWNERS[self.prefix], self.name)):
            return f"Attributes, of real {'or complex ' * self.takes_complex}arrays"
        return "Distributions" if isinstance(target, DISTRIBUTIONS) else None

    @property
    def takes_complex(self):
        target = self.implementation.target
        if self.prefix == "ndarray." and self.name != "sort":  # a method follows its function
            target = getattr(np, self.name, target)
        is_listed = id(target) in FORMS or id(target) in EMITTERS
        return is_listed or self.prefix in ("cmath.", "operator.")

    @property
    def section(self):
        owner = self.prefix.rstrip(".")
        if owner == "np":
            return f"np: {TOPIC_OF.get('dtype' if self.is_scalar_type else self.name, OTHER_TOPIC)}"
        return f"Methods of {owner}" if self.is_method else owner

    @property
    def arguments(self):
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


def grouped(entries, key):
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return groups


def names_of(entries):
    return ", ".join(f"`{each.name}`" for each in entries)


def section(title, entries):
    """Functions that take the same arguments share a row."""
    families = grouped(entries, lambda each: each.family)
    rows = grouped(families.pop(None, ()), lambda each: (each.arguments, each.takes_complex))
    yield f"### {title}"
    for family, members in sorted(families.items()):
        yield textwrap.fill(f"**{family}:** {names_of(members)}.", 100)
    if rows:
        table = [["Name", "Arguments", "Complex"], ["---"] * 3]
        table += [[names_of(row), key[0], "Yes" * key[1]] for key, row in rows.items()]
        width = 3 if any(takes_complex for _, takes_complex in rows) else 2
        yield "\n".join(f"| {' | '.join(row[:width])} |" for row in table)


def link(title):
    anchor = re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
    return f"[{title.removeprefix('np: ').removeprefix('Methods of ')}](#{anchor})"


def current():
    """The page, with what follows its prose written afresh."""
    chapters = grouped(
        supported(), lambda each: next(k for k, v in CHAPTERS.items() if each.prefix.startswith(v))
    )
    contents, body = ["| Subject | Sections |", "| --- | --- |"], []
    order = [f"np: {topic}" for topic in (OTHER_TOPIC, *TOPICS)]
    for chapter in dict.fromkeys(["Arrays", *CHAPTERS]):
        sections = grouped(chapters[chapter], lambda each: each.section)
        titles = [title for title in dict.fromkeys([*order, *sections]) if title in sections]
        contents.append(f"| {chapter} | {', '.join(map(link, titles))} |")
        body.append(f"## {chapter}")
        body += [block for title in titles for block in section(title, sections[title])]
    prose = PAGE.read_text().partition(MARK)[0]
    return prose + "\n\n".join([MARK, "\n".join(contents), *body]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(current())
