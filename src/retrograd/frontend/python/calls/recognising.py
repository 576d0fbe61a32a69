"""What sort of thing a callee is, and the refusal of one that is none of them."""

import contextlib
import dataclasses
import inspect
import os
import sys
from enum import Enum
from types import FunctionType
from typing import Any

import numpy as np

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import (
    what,
)
from retrograd.frontend.source.definitions import is_handwritten
from retrograd.language.errors import CompileError
from retrograd.trees.kinds import Static
from retrograd.trees.subclasses import FOREIGN_PACKAGES, is_ordinary

_LIBRARIES = FOREIGN_PACKAGES | sys.stdlib_module_names
STANDARD_FILES = os.path.dirname(inspect.__file__), "<frozen"
_OUTSIDE_WORLD = frozenset({"_io", "io", "csv", "json", "matplotlib", "os", "pathlib", "pickle"})


def unsupported(frame: Frame, known: Any) -> CompileError:
    package = str(getattr(known, "__module__", None) or package_of(known)).partition(".")[0]
    if isinstance(known, type) and package not in _LIBRARIES:
        hint = (
            "derive it only from classes written in Python, so not from `list` or `dict`, and give"
            " it no `__array__`, `__getattribute__` or `__del__`"
        )
    elif package in _OUTSIDE_WORLD:
        hint = "leave files and figures to the caller, and pass or return their values"
    elif package in sys.stdlib_module_names:
        hint = "write it with the supported functions"
    else:
        hint = "write it with the supported functions, or give it a rule with rg.custom_jvp"
    return frame.refusal(f"{what(Static(known))} is not supported in compiled code", hint)


def is_standard(known: Any) -> bool:
    """Whether it is Python code of the standard library, and not of a module with such a name."""
    is_named = isinstance(known, FunctionType) and package_of(known) in sys.stdlib_module_names
    return is_named and known.__code__.co_filename.startswith(STANDARD_FILES)


def is_generated(known: Any) -> bool:
    return isinstance(known, FunctionType) and not is_handwritten(known)


def is_manager_class(known: Any) -> bool:
    """Whether it is what a function under `contextlib.contextmanager` makes an instance of."""
    return known is contextlib._GeneratorContextManager


def is_assertion(known: Any) -> bool:
    is_numpys = str(getattr(known, "__module__", "")).startswith("numpy.testing")
    return is_numpys and getattr(known, "__name__", "").startswith("assert_")


def is_progress_bar(known: Any) -> bool:
    return str(getattr(known, "__module__", "")).partition(".")[0] == "tqdm"


def can_construct(cls: type) -> bool:
    if is_handwritten(type(cls).__call__) and not issubclass(cls, Enum):
        return False
    is_named_tuple = issubclass(cls, tuple) and hasattr(cls, "_fields")
    if issubclass(cls, BaseException | Enum | np.errstate):
        return True
    is_plain = is_ordinary(cls) or is_named_tuple or dataclasses.is_dataclass(cls)
    return is_plain and not is_handwritten(cls.__new__)


def package_of(known: Any) -> str:
    """Where its code comes from, whatever `functools.wraps` may have made it say."""
    if isinstance(known, FunctionType):
        module = known.__globals__.get("__name__", "")
    elif isinstance(known, np.ufunc):
        module = "numpy"
    else:
        module = (known if isinstance(known, type) else type(known)).__module__
    return str(module).partition(".")[0]
