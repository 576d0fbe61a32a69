"""Every function in the registry: its value against its own library's, and both modes."""

import ast
import re

import numpy as np
import pytest
from catalogue import ARGUMENTS, CALLS, MODULES, SECOND_ORDER
from checks import wiggle
from differential import load
from manual import supported

import retrograd as rg
from retrograd.backends.cpu import Executable
from retrograd.compiler import passes
from retrograd.compiler.pipeline import Pipeline
from retrograd.library.registry import implements
from retrograd.optimize.bounds import remove_proved_checks

STEP = 1e-6
# These give files and text, not numbers, so `frontend/test_idioms.py` tests them.
OUTPUT = "save", "savetxt", "savez", "savez_compressed", "array2string", "array_repr", "array_str"


def label(source):
    return "-".join(re.findall(r"[\w.]{4,}", source)[:2])


@pytest.fixture(autouse=True)
def hasty(optimisation, monkeypatch):
    """These are tests of meaning. The prover, the verifier and LLVM would triple their time."""
    monkeypatch.setattr(Pipeline, "verifying", False)
    for name in "PROVING", "AFTER_A_DERIVATIVE":
        kept = [each for each in getattr(passes, name) if each is not remove_proved_checks]
        monkeypatch.setattr(passes, name, kept)
    monkeypatch.setattr(Executable, "hasty", True)


def program(path, source):
    """The function that returns the last statement, and the names of its arguments."""
    *statements, last = source.split("; ")
    words = set(re.findall(r"(?<![\w.])\w+\b(?!=)", source))
    names = [name for name in ARGUMENTS if name in words]
    text = "".join(f"import {module.__name__} as {name}\n" for name, module in MODULES.items())
    text += f"def f({', '.join(names)}):\n"
    text += "".join(f"    {line}\n" for line in (*statements, f"return ({last},)"))
    return load(path / "snippet.py", text).f, names


def leaves(value):
    is_sequence = isinstance(value, tuple | list)
    return [leaf for item in value for leaf in leaves(item)] if is_sequence else [value]


def direction(value, phase=0.0):
    """A tangent or a seed, with None wherever there are no floats."""
    if isinstance(value, tuple | list):
        return tuple(direction(item, phase + 1 + k) for k, item in enumerate(value))
    dtype = np.asarray(value).dtype
    if dtype.kind not in "fc":
        return None
    parts = wiggle(np.shape(value), phase), wiggle(np.shape(value), phase + 0.6)
    found = np.asarray(parts[0] + 1j * parts[1] if dtype.kind == "c" else parts[0], dtype)
    return found if isinstance(value, np.ndarray) else found.item()


def arguments(names, step=0.0):
    args = [ARGUMENTS[name]() for name in names]
    return [a if t is None else a + step * t for a, t in zip(args, direction(args))]


def differences(function, names):
    above, below = (leaves(function(*arguments(names, h))) for h in (STEP, -STEP))
    return [a if direction(a) is None else (a - b) / (2 * STEP) for a, b in zip(above, below)]


def assert_near(found, wanted, tolerance):
    for k, (ours, theirs) in enumerate(zip(found, wanted, strict=True)):
        if ours is not None:
            scale = 1 + np.abs(np.nan_to_num(theirs * 1.0, posinf=0, neginf=0)).max(initial=0)
            np.testing.assert_allclose(ours, theirs, 0, tolerance * scale, err_msg=f"leaf {k}")


def paired(first, second):
    pairs = zip(leaves(first), leaves(second), strict=True)
    return sum(np.vdot(a, b).real for a, b in pairs if a is not None and b is not None)


def check_first_order(path, source):
    f, names = program(path, source)
    wanted, tangents = leaves(f(*arguments(names))), direction(arguments(names))
    if not any(each is not None for each in tangents):
        value = rg.jit(f)(*arguments(names))
    else:
        value, pushed = rg.jvp(rg.jit(f), arguments(names), tangents)
        assert_near(leaves(pushed), differences(f, names), 2e-7)
        seeds = direction(value, 0.5)
        wrt = tuple(k for k, tangent in enumerate(tangents) if tangent is not None)
        pulled = rg.vjp(rg.jit(f), *arguments(names), argnums=wrt)[1](seeds)
        forward = paired(seeds, pushed)
        assert paired(pulled, [tangents[k] for k in wrt]) == pytest.approx(forward, 1e-9, 1e-9)
    for k, (ours, theirs) in enumerate(zip(leaves(value), wanted, strict=True)):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), f"leaf {k}"
    assert_near(leaves(value), wanted, 1e-11)


@pytest.mark.heavy(keep=0)
@pytest.mark.parametrize("source", CALLS, ids=label)
def test_values_and_both_modes(source, tmp_path):
    check_first_order(tmp_path, source)


@pytest.mark.heavy
@pytest.mark.parametrize("word", ["-z, z**2", "np.fft.irfft(z)", "sp.gammaln(", "stats.gamma.pdf"])
def test_a_sample(word, tmp_path):
    check_first_order(tmp_path, next(source for source in CALLS if word in source))


def energy(value):
    if isinstance(value, tuple):
        return sum(energy(item) for item in value)
    return np.sum(np.arctan(np.real(value) * 1.0 + 0.5 * np.imag(value)))


@pytest.mark.heavy(keep=0)
@pytest.mark.parametrize("source", SECOND_ORDER, ids=label)
def test_second_order(source, tmp_path):
    """Against differences of the gradient, which the first order vouches for."""
    f, names = program(tmp_path, source)
    tangents = direction(arguments(names))
    wrt = tuple(k for k, tangent in enumerate(tangents) if tangent is not None)
    gradient = rg.grad(rg.jit(lambda args: energy(f(*args))))

    def both(step):
        return rg.jvp(gradient, (tuple(arguments(names, step)),), (tangents,))

    above, below = both(STEP)[0], both(-STEP)[0]
    wanted = [(above[k] - below[k]) / (2 * STEP) for k in wrt]
    assert_near([both(0.0)[1][k] for k in wrt], wanted, 1e-6)


def test_the_catalogue_calls_every_function():
    """A method counts by its name. A function counts under any of its names."""
    attributes = [
        node
        for source in CALLS
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute)
    ]
    paths = {path for path in map(ast.unparse, attributes) if re.fullmatch(r"[\w.]+", path)}
    named = [eval(path, dict(MODULES)) for path in paths if path.split(".")[0] in MODULES]
    methods, functions = {node.attr for node in attributes}, set(map(id, named))
    missing = [
        entry.prefix + entry.name
        for entry in supported()
        if id(entry.implementation.target) not in functions
        and not (entry.is_method and entry.name in methods)
        and entry.name not in OUTPUT
        and not entry.is_scalar_type
    ]
    assert missing == []


def test_a_second_registration_is_an_error():
    with pytest.raises(ValueError, match="implemented twice"):
        implements(np.sum)(lambda a: a)
