"""What cannot be compiled is refused with its line and a way forward."""

import numpy as np
import pytest
from differential import load, translated

from retrograd import CompileError

HEADER = """
import math, dataclasses, datetime, itertools, shutil
import numpy as np
from retrograd import prange
@dataclasses.dataclass(frozen=True)
class Fixed:
    value: float
def grow(t, n):
    return grow((*t, 1), n - 1) if n else 0
def maybe(n):
    if n:
        return 1.0
def f(x, n):
"""

REFUSED = {
    "return 1 if x else 2": "expected a number, not a 1-d float64 array",
    "return math.sin(x)": "expected a number, not a 1-d float64 array",
    "np.zeros(3, int)[:] += x": "cannot be stored in place",
    "return x.sum(axis=n)": "an axis must be a constant",
    "return np.packbits(x)": "is not supported",
    "return x.tobytes()": "the attribute `tobytes` of a 1-d float64 array",
    "return np.ndarray.copy(n)": "not a method of an int",
    "return x.shap": "has no attribute `shap`",
    "return math.sine(1.0)": "has no attribute `sine`",
    "return missing": "name `missing` is not defined",
    "input(n)": "`input` is not supported",
    "open('log.txt')": "leave files and figures to the caller",
    "datetime.datetime.now()": "`datetime.datetime.now` is not supported",
    "itertools.groupby(x)": "`itertools.groupby` is not supported",
    "shutil.disk_usage('.')": "`shutil.disk_usage` is not supported",
    "return x[n / 2]": "expected an integer, not a float",
    "return x[0, 1]": "too many indices",
    "return x[x]": "cannot be an index",
    "return n[0]": "an int cannot be indexed",
    "return n()": "an int cannot be called",
    "return maybe(n, 2)": "too many positional arguments",
    "return maybe()": "missing its argument `n`",
    "return np.zeros(n, like=x)": "unexpected keyword argument 'like'",
    "return np.zeros(n, np.float16)": "float16 is not a supported dtype",
    "return [lambda: k for k in range(2)][0]()": "would all see the last `k`",
    "g = (v for v in x); return sum(g) + sum(g)": "read once",
    "Fixed(1.0).value = 2.0": "frozen",
    "math.pi = 3": "cannot be assigned",
    "with x: pass": "has no attribute `__enter__`",
    "del x[0]": "cannot be deleted",
    "return math.hypot(*x)": "length is not a constant",
    "return (0.0,) * n": "constant number of times",
    "return str(n).split()": "known when compiling",
    "return {x: 1}": "cannot be a key",
    "with np.errstate(divide='raise'): pass": "can only be ignored",
    "return (x if n else np.zeros((2, 2)))[0, 1]": "too many indices",
    "raise n": "cannot be raised",
    "for k in n: pass": "cannot be looped over",
    "for k in prange(n): break": "cannot be left by `break`",
    "return grow((), n)": "ever new types",
}


@pytest.mark.parametrize("line", REFUSED)
def test_refusal(line, tmp_path):
    path = tmp_path / "user.py"
    module = load(path, f"{HEADER}    {line}\n")
    with pytest.raises(CompileError) as caught:
        translated(module.f, np.zeros(3), 2)
    text = str(caught.value)
    assert REFUSED[line] in text
    assert f'File "{path}", line 14\n    {line}' in text
    assert "Hint: " in text


def test_generators_cannot_be_returned_to_python():
    def count(n):
        yield n

    with pytest.raises(CompileError, match="generator"):
        translated(count, 1)


def test_functions_cannot_be_returned_to_python():
    with pytest.raises(CompileError, match="cannot be handed back"):
        translated(lambda x: lambda: x, 1)


def test_nesting_beyond_the_stack_is_refused(tmp_path):
    helpers = "".join(f"def f{k}(x): return f{k + 1}(x)\n" for k in range(400))
    with pytest.raises(CompileError, match="nests too deeply"):
        translated(load(tmp_path / "deep.py", helpers).f0, 1)
