"""Runs a function both under CPython and as interpreted IR, and compares all that can be seen."""

import copy
import dataclasses
import importlib.util
import warnings

import numpy as np

from retrograd.dispatch.results import finish
from retrograd.frontend import translate
from retrograd.ir.interpreter import interpret
from retrograd.ir.verifier import verify
from retrograd.trees.flatten import flatten


def translated(function, *args, **options):
    translation = translate(function, flatten(args).kinds, **options)
    verify(translation.program)
    return translation


def execute(translation, *args):
    flat = flatten((*args, *translation.captured()))
    return finish(flat, translation, interpret(translation.program, *flat.leaves))


def run(function, *args, **options):
    return execute(translated(function, *args, **options), *args)


def assert_same(got, expected, exact_types=True, rtol=1e-13):
    if exact_types or not np.isscalar(expected):
        assert type(got) is type(expected), (got, expected)
    if dataclasses.is_dataclass(expected):
        got, expected = (
            {field.name: getattr(each, field.name) for field in dataclasses.fields(each)}
            for each in (got, expected)
        )
    if isinstance(expected, dict):
        got, expected = list(got.items()), list(expected.items())
    if isinstance(expected, tuple | list):
        for x, y in zip(got, expected, strict=True):
            assert_same(x, y, exact_types, rtol)
    elif isinstance(expected, np.ndarray | np.floating | float):
        if isinstance(expected, np.ndarray):
            assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        single = np.asarray(expected).dtype == np.float32
        np.testing.assert_allclose(got, expected, rtol=1e-6 if single else rtol)
    else:
        assert got == expected


def outcome(call):
    """The result and None, or None and the class of the exception."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return call(), None
        except Exception as error:
            return None, type(error)


def agrees(function, *calls, exact_types=True, rtol=1e-13):
    """Each call, a tuple of arguments, gives one result or exception and changes them alike."""
    translations = {}
    for args in calls:
        ours, theirs = copy.deepcopy(args), copy.deepcopy(args)
        kinds = flatten(ours).kinds
        translation = translations.get(kinds) or translated(function, *ours)
        translations[kinds] = translation
        got, raised = outcome(lambda: execute(translation, *ours))  # noqa: B023
        expected, due = outcome(lambda: function(*theirs))  # noqa: B023
        try:
            assert raised is due
            if due is None:
                assert_same(got, expected, exact_types, rtol)
                assert_same(ours, theirs, exact_types, rtol)
        except AssertionError as error:
            error.add_note(f"{function.__name__}{args!r}: {got!r}, not {expected!r}")
            raise


def load(path, source, encoding="utf-8"):
    """The module that this source makes, once written to a file."""
    path.write_bytes(source.encode(encoding))
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module
