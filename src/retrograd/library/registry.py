"""The table of the outside functions that compiled code may call."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from importlib import import_module
from typing import Any, TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])


class Arrays(Enum):
    """How an implementation meets whole arrays."""

    STORED = auto()  # it is given them in memory
    FUSED = auto()  # it takes and gives lazy arrays, and writes to none; see Note [Lazy arrays]
    ELEMENTWISE = auto()  # it is written for scalars, and runs at each element, as ufuncs do


@dataclass(frozen=True, slots=True)
class Implementation:
    """How calls of `target` are compiled."""

    target: object
    function: Callable[..., Any]
    emits_ir: bool  # it takes a frame and front-end values; otherwise it is compiled itself
    arrays: Arrays


IMPLEMENTATIONS: dict[int, Implementation] = {}  # by the identity of the target


# Packages that are slow to import, and the modules that implement each. They are loaded once the
# user has imported the package, since until then no code can name its functions.
DEFERRED = {
    "numpy.fft": ("fourier", "numpy"),
    "numpy.polynomial": ("numpy", "series"),
    "numpy.random": ("random", "numpy gammas"),
    "scipy.fft": ("fourier", "scipy"),
    "scipy.fftpack": ("fourier", "fftpack"),
    "scipy.integrate": ("scipy", "quadrature"),
    "scipy.interpolate": ("scipy", "interpolate"),
    "scipy.linalg": ("scipy.linalg", "functions"),
    "scipy.ndimage": ("scipy", "ndimage"),
    "scipy.optimize": ("scipy", "roots"),
    "scipy.signal": ("scipy.signal", "filters spectral waveforms"),
    "scipy.sparse": ("scipy.sparse", "functions"),
    "scipy.sparse.linalg": ("scipy.sparse", "solving"),
    "scipy.spatial": ("scipy", "distance"),
    "scipy.special": (
        "scipy.special",
        "ufuncs elementary exponentials gamma bessel lambert legendre polynomials",
    ),
    "scipy.stats": ("scipy.stats", "distributions multivariate samples"),
}
_waiting = dict(DEFERRED)
_FOR_INSTANCES: dict[type, Callable[..., Any]] = {}


def find(target: object) -> Implementation | None:
    if (emit := _FOR_INSTANCES.get(type(target))) is not None:
        return Implementation(target, partial(emit, target), True, Arrays.STORED)
    if id(target) not in IMPLEMENTATIONS:
        for package, (folder, modules) in _waiting.copy().items():
            if package in sys.modules:
                for module in modules.split():
                    import_module(f"retrograd.library.{folder}.{module}")
                _waiting.pop(package, None)
    return IMPLEMENTATIONS.get(id(target))


OVERRIDES: list[Callable[..., Any]] = []


def overridden(
    frame: Any, target: object, args: Sequence[Any], keywords: Mapping[str, Any] = {}
) -> Any:
    """What `target` gives for values that bring their own way of doing it, or else None.

    As with NumPy's `__array_function__`, any operand may take the call over. An operator asks under
    its class in `ast`, and an attribute under `getattr` or `setattr`.
    """
    for override in OVERRIDES:
        if (result := override(frame, target, args, keywords)) is not None:
            return result
    return None


def implements(*targets: object, arrays: Arrays = Arrays.STORED) -> Callable[[Function], Function]:
    """Compile the decorated function, in place, wherever one of `targets` is called."""
    return _registering(targets, False, arrays)


def internal(function: Function) -> Function:
    """A helper that only the library and its emitters call."""
    return implements(function)(function)


def internal_on(arrays: Arrays) -> Callable[[Function], Function]:
    """As `internal`, for a helper that meets arrays in another way."""
    return lambda function: implements(function, arrays=arrays)(function)


def emits(*targets: object, arrays: Arrays = Arrays.STORED) -> Callable[[Function], Function]:
    """Have the decorated function emit the IR for calls of `targets`."""
    return _registering(targets, True, arrays)


def emits_for_instances(cls: type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """As `emits`, for calls of any instance of a class. The emitter takes that before the frame."""
    return partial(_FOR_INSTANCES.setdefault, cls)


def emitter(function: Function) -> Function:
    """An emitter that is its own target, such as a method of a sort of value."""
    return emits(function)(function)


def _registering(
    targets: tuple[object, ...], emits_ir: bool, arrays: Arrays
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for target in {id(each): each for each in targets}.values():
            if id(target) in IMPLEMENTATIONS:
                raise ValueError(f"{target!r} is implemented twice")
            is_elementwise = isinstance(target, np.ufunc) and target.signature is None
            own = Arrays.ELEMENTWISE if is_elementwise else arrays
            IMPLEMENTATIONS[id(target)] = Implementation(target, function, emits_ir, own)
        return function

    return register
