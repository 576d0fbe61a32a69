"""Whatever the edit, what is compiled is the code that Python would run."""

import linecache

import pytest
from differential import load

import retrograd as rg

SOURCE = """
def less(p, q):
    return p - q

def f(a, b):
    shift = less(p=a, q=b) if a is not None else 0
    return shift + 10 * (a in (1, 2)) + len((a, (b, a), b)) * b
"""


@pytest.mark.parametrize(
    "edit",
    [
        ("f(a, b)", "f(b, a)"),
        ("p=a, q=b", "q=a, p=b"),
        ("is not", "is"),
        ("a in", "a not in"),
        ("(a, (b, a), b)", "((a, b, a), b)"),
    ],
)
def test_an_edit_that_keeps_every_name_and_constant(edit, tmp_path):
    path = tmp_path / "edited.py"
    old = load(path, SOURCE)
    assert linecache.getlines(str(path))
    new = load(path, SOURCE.replace(*edit) + "# longer\n")
    assert rg.jit(new.f)(1, 5) == new.f(1, 5) != old.f(1, 5)
    with pytest.raises(rg.CompileError, match="no longer matches"):
        rg.jit(old.f)(1, 5)
