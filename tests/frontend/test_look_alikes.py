"""Values that compiled code holds as something simpler must not start to act as that.

A view of a dict is no tuple, a complex array is no pair, and an iterator is no list. Each line
gives what CPython does, or else is refused.
"""

import numpy as np
import pytest
from differential import assert_same, load

import retrograd as rg

pytestmark = pytest.mark.heavy(keep=1)

HEADER = """
import copy, functools, itertools, random
from collections import Counter, OrderedDict, abc, defaultdict, deque, namedtuple
import numpy as np
from scipy import interpolate, linalg, sparse, stats

FROZEN, RECORDS = frozenset({1, 2}), np.ones(2, [("a", float), ("b", float)])
LINKS = sparse.csr_array(np.tri(3, dtype=bool))
SEEDED = stats.multivariate_normal([0.0, 1.0], np.eye(2), seed=3)

class Cached:
    def __init__(self): self.cache = 1.0
    def __getstate__(self): return {"cache": 0.0}

class Wildcard:
    def __init__(self): self.uses = 0
    def __eq__(self, other): return True

class Rank:
    def __init__(self, value): self.value = value
    def __gt__(self, other): return self.value > other.value
    def __lt__(self, other): return False

class Interval(namedtuple("Interval", "low high")):
    def __contains__(self, x): return self.low <= x <= self.high

class Lenient(type):
    def __instancecheck__(cls, value): return True

Everything = Lenient("Everything", (), {})

def disturbed(x, items):
    total = 0.0
    for item in items:
        x[2], total = 10.0, total + item
    return total

def first(sequence):
    match sequence:
        case [a, _]: return a
    return 0
"""

AGREEING = """
c = Counter([1, 1, 2]); d = c | Counter([2, n, 2]); c |= Counter([1, 2, 2]); del c[5]; dict(c), dict(d), len(c.most_common(-1))
d = defaultdict(float); d[n] += 2; (d | {2: 1.0})[7], ({2: 1.0} | d)[7], type(OrderedDict() | {1: n}) is OrderedDict
s = {1, n - 1}; s == FROZEN, FROZEN == s, s != FROZEN
a = {"a": 1, "b": n}; b = {"b": n, "a": 1}; a.keys() == b.keys(), a.items() == b.items(), {"b": 0}.keys() <= a.keys()
a = {"b": 2.0}; a.keys() == ("b",), a.keys() == {"b"}, isinstance(a.keys(), tuple), f"{a.values()}", ",".join(a.keys())
z = x + 1j; w = copy.copy(z); w[0] = 0; r = copy.copy(RECORDS); r["a"][0] = 9.0; z, RECORDS["a"][0]
r = np.random.default_rng(n); q = copy.deepcopy(r); s = random.Random(n); t = copy.copy(s); r.random(), q.random(), s.random(), t.random()
a = sparse.lil_array((2, 2)); b = copy.deepcopy(a); b[0, 0] = 1.0; a.toarray(), b.toarray()
p = np.poly1d(x); q = copy.deepcopy(p); x[0] = 9.0; p(1.5), q(1.5)
a = []; b = []; a.append(n); b.append(x[0]); c, d = copy.deepcopy((a, b)); x[c[0]]
disturbed(x, (b for _, b in itertools.pairwise(x)))
disturbed(x, (a for a, _ in itertools.zip_longest(x, x[:2], fillvalue=0.0)))
disturbed(x, itertools.islice(itertools.cycle(x), 6))
v = [0.0]; functools.reduce(lambda a, b: v.append(b) or a + b, (len(v) for _ in range(n)))
v = [1.0, 2.0]; [*v, v.pop()], first(deque([n, 2]))
isinstance(lambda: 1, abc.Callable), isinstance((v for v in x), abc.Iterator)
m[0] = np.inf; m[1, 1] = np.nan; m[2, 0] = -np.inf; np.nanmedian(m, 1), np.nanmedian(m, keepdims=True)
np.insert(x, x > 0, 9.0), np.piecewise(x, x < 0, [lambda v: -v, 2.0]), np.polynomial.polynomial.polyder(np.outer(x, m[0]))
v = [x, m[0]]; random.Random(1).shuffle(v); v[0][0] = 7.0; w = [(1, x), (2, x)]; np.random.default_rng(n).shuffle(w); w[0][1][1] = 8.0; x, m, v, w
LINKS.sum(1), (LINKS + LINKS.T).toarray(), (m - LINKS.astype(float))
w, v = linalg.eigh(np.stack([m, m @ m]), np.stack([m * m, m]), subset_by_index=(0, 1)); w, v * v
a = sparse.eye_array(n, format="csr"); b = a.copy(); b.indices[0] = 1; a.toarray(), max(Rank(1), Rank(n)).value
SEEDED.rvs(2), stats.skew(np.full(n, 0.1))
"""  # noqa: E501

REFUSED = """
a = {"b": 2.0}; a.values() == a.values()
copy.copy(Cached()).cache
copy.copy(np.random.RandomState(n)).randn()
"a" in [Wildcard()]
getattr(stats.norm(0, n), "a", None)
list(itertools.zip_longest(*[iter(x)] * 2))
z = x + 1j; z.resize((2, 2)); z
isinstance(n, Everything)
1.0 in Interval(0.0, 2.0)
linalg.null_space(np.stack([m, m]))
linalg.toeplitz(m)
linalg.circulant(m)
"""


def function(path, source):
    *statements, last = source.split("; ")
    body = "".join(f"    {line}\n" for line in (*statements, f"return {last}"))
    return load(path, f"{HEADER}\ndef f(x, m, n):\n{body}").f


def arguments():
    return np.array([0.5, -1.0, 2.0, 3.5]), np.array([[4, 1, 0.5], [1, 3, 0.2], [0.5, 0.2, 2]]), 3


@pytest.mark.filterwarnings("ignore:Precision loss")
@pytest.mark.parametrize("source", AGREEING.strip().splitlines())
def test_it_agrees_with_cpython(tmp_path, source):
    ours, theirs = (function(tmp_path / f"{name}.py", source) for name in ("ours", "theirs"))
    assert_same(rg.jit(ours)(*arguments()), theirs(*arguments()), False, rtol=1e-11)


@pytest.mark.parametrize("source", REFUSED.strip().splitlines())
def test_it_is_refused(tmp_path, source):
    with pytest.raises(rg.CompileError):
        rg.jit(function(tmp_path / "refused.py", source))(*arguments())
