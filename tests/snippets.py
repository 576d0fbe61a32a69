"""Short NumPy programs over one set of arrays, judged by NumPy and by differences."""

import re

import numpy as np
from checks import Case, check_gradient, check_jvp, wiggle
from differential import agrees, assert_same, load, outcome

import retrograd as rg

# Unless it says otherwise, an extent is too long to be known when compiling.
ARGUMENTS = {
    "x": lambda: wiggle(6),
    "y": lambda: wiggle(6, 1.0) + 2.0,
    "z": lambda: wiggle(5, 2.0),
    "one": lambda: np.array([1.5]),
    "none": lambda: np.zeros(0),
    "A": lambda: wiggle((5, 6), 3.0),
    "B": lambda: wiggle((5, 6), 4.0) + 2.0,
    "S": lambda: wiggle((6, 6), 5.0),
    "row": lambda: wiggle((1, 6), 6.0),
    "T": lambda: wiggle((5, 6, 5), 7.0),
    "P": lambda: wiggle((5, 3), 8.0),
    "F": lambda: np.asfortranarray(wiggle((5, 6), 9.0)),
    "odd": lambda: np.array([1.0, np.nan, -np.inf, 0.0, np.inf, np.nan]),
    "f32": lambda: wiggle(6).astype(np.float32),
    "i": lambda: np.array([3, 0, -1, 3, 2, 1]),
    "j": lambda: np.array([[0, 4], [2, 2]], np.int32),
    "u8": lambda: np.array([1, 200, 7, 0, 255, 7], np.uint8),
    "m": lambda: np.array([True, False, True, True, False, False]),
    "s": lambda: 0.75,
    "n": lambda: 2,
}


def lines(*texts):
    return [line for text in texts for line in text.strip().splitlines()]


def program(path, source, result="{}"):
    """The function whose last statement is the expression that it returns, and its arguments."""
    *statements, last = source.split("; ")
    names = [name for name in ARGUMENTS if name in re.findall(r"(?<![\w.])\w+\b(?!=)", source)]
    body = "".join(f"    {line}\n" for line in (*statements, f"return {result.format(last)}"))
    module = load(path / "snippet.py", f"import numpy as np\ndef f({', '.join(names)}):\n{body}")
    return module.f, lambda: tuple(ARGUMENTS[name]() for name in names)


def check_meaning(path, source):
    """The result or the exception, and all that is written, under the IR's interpreter."""
    function, args = program(path, source)
    agrees(function, args(), rtol=1e-11)


def check_machine_code(path, source, may_raise=False):
    """As `check_meaning`, after every pass."""
    function, args = program(path, source)
    ours, theirs = args(), args()
    got, raised = outcome(lambda: rg.jit(function)(*ours))
    wanted, due = outcome(lambda: function(*theirs))
    assert raised is due and (may_raise or due is None)
    if due is None:
        assert_same((got, ours), (wanted, theirs), rtol=1e-11)


def check_derivatives(path, source):
    function, args = program(path, source, "np.sum(np.sin({}))")
    wrt = tuple(k for k, arg in enumerate(args()) if np.result_type(arg) == np.float64)
    check_gradient(Case(function, args, wrt))
    check_jvp(Case(function, args, wrt))
