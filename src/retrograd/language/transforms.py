"""Descriptions of transformed functions, which the public objects subclass."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

Argnums: TypeAlias = int | str | tuple[int | str, ...]
F = TypeVar("F", bound=Callable[..., Any])

MODES = ("auto", "forward", "reverse")
OPTIONS = ("device", "memory", "check_bounds", "strict_float")
TRANSFORMS: dict[Callable[..., Any], str] = {}


def transform(function: F) -> F:
    """Marks a public function that the front end knows by name when compiled code calls it."""
    TRANSFORMS[function] = function.__name__
    return function


class Wrapped:
    """A callable that means just what `__wrapped__` means, so the front end reads through it."""

    __wrapped__: Callable[..., Any]


class Differentiated:
    """What `grad`, `value_and_grad`, `jacobian` or `hessian`, named by `transform`, returns."""

    transform: str
    function: Callable[..., Any]
    argnums: Argnums
    has_aux: bool = False
    mode: str = "auto"
    colouring: Any = None  # of a sparse Jacobian


class CustomDerivative:
    """A function with the user's derivative, in the form that JAX gives its rules.

    For `mode` "jvp", `rules` is `(jvp,)`; for "vjp", `(forward, backward)`; for "jvps", one
    function or None for each argument. It is empty until they are defined.
    """

    mode: str
    function: Callable[..., Any]
    nondiff_argnums: tuple[int, ...]
    rules: tuple[Callable[..., Any] | None, ...] = ()


def is_transform(known: Any) -> bool:
    """Whether it is one of the public transforms, or a function that one has returned."""
    if isinstance(known, type):
        return issubclass(known, CustomDerivative)
    return isinstance(known, Differentiated | CustomDerivative) or any(
        known is function for function in TRANSFORMS
    )


def undifferentiated(function: Any) -> Any:
    """The callable beneath any transforms, whose parameters are theirs."""
    while isinstance(function := python_function(function), Differentiated):
        function = function.function
    return function


def unwrap(function: Any) -> Any:
    """The callable beneath any `Wrapped` objects.

    Other decorators stay, Numba's among them, since they may change the meaning.
    """
    while isinstance(function, Wrapped):
        function = function.__wrapped__
    return function


def python_function(function: Any) -> Any:
    """As `unwrap`, but beneath Numba's dispatchers too: the function whose source is compiled."""
    function = unwrap(function)
    is_numba = str(type(function).__module__).startswith("numba.") and hasattr(function, "py_func")
    return python_function(function.py_func) if is_numba else function
