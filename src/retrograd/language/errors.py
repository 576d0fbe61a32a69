"""The errors and warnings that retrograd raises, and the one way that they quote source."""

import sys
import warnings

from retrograd.language.position import NOWHERE, Position


def located(message: str, *positions: Position, hint: str = "") -> str:
    """A message, then the source lines that it is about, then a way forward."""
    quotes = [at.quote() for at in dict.fromkeys(positions) if at != NOWHERE]
    return "\n".join([message, *quotes, *([f"Hint: {hint}"] if hint else [])])


def warn(warning: Warning) -> None:
    """Issue it at the line that called retrograd."""
    depth, frame = 1, sys._getframe()
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith(
        ("retrograd.", "functools", "contextlib")
    ):
        depth, frame = depth + 1, frame.f_back
    warnings.warn(warning, stacklevel=depth)


class CompileError(Exception):
    """The function uses something that retrograd cannot compile.

    >>> rg.jit(lambda x: eval("x"))(1.0)
    Traceback (most recent call last):
    retrograd.language.errors.CompileError: ...`eval`...
    """

    def __init__(self, message: str, *positions: Position, hint: str = "") -> None:
        super().__init__(located(message, *positions, hint=hint))
        self.message, self.positions, self.hint = message, positions, hint

    def advise(self, hint: str) -> None:
        """Replace the way forward, for a caller that knows the cause better."""
        self.hint, self.args = hint, (located(self.message, *self.positions, hint=hint),)


class RaceError(CompileError):
    """Two iterations of a parallel loop conflict.

    >>> def shift(a):
    ...     for i in rg.prange(1, len(a)):
    ...         a[i] = a[i - 1]
    >>> rg.jit(shift)(np.ones(10))
    Traceback (most recent call last):
    retrograd.language.errors.RaceError: iterations 1 and 2 of a prange loop conflict: ...
    """


class Unsupported(NotImplementedError):
    """Compiled code has met values that Python would take, and it cannot.

    It is a refusal that had to wait until run time, so no `try` in the compiled code catches it.
    """


class DoesNotFit(Unsupported, OverflowError):
    """An integer is outside the type that its variable has on another path."""


class InterpretedWarning(UserWarning):
    """Part of a derivative runs in the interpreted tier, because a line did not compile.

    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     rg.grad(lambda x: eval("x * x"))(3.0)
    6.0
    >>> caught[0].category.__name__
    'InterpretedWarning'
    """


class SerialLoopWarning(UserWarning):
    """A parallel loop runs serially, because its iterations were not proved independent.

    >>> import warnings
    >>> def scatter(out, index, x):
    ...     for i in rg.prange(len(x)):
    ...         out[index[i]] = x[i]
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     rg.jit(scatter)(np.zeros(8), np.arange(8), np.ones(8))
    >>> caught[0].category.__name__
    'SerialLoopWarning'
    """


class DerivativeWarning(UserWarning):
    """The derivative of the path taken is almost surely not the one that is wanted.

    A bisection, for one, sees its input only through comparisons. `implicit` is the remedy.

    >>> import warnings
    >>> def square_root(a):
    ...     low, high = 0.0, 10.0
    ...     for _ in range(60):
    ...         middle = (low + high) / 2
    ...         low, high = (middle, high) if middle**2 < a else (low, middle)
    ...     return low
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     rg.grad(square_root)(4.0)
    0.0
    >>> caught[0].category.__name__
    'DerivativeWarning'
    """
