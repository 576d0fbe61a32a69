"""Makes Python's and NumPy's complex values of the two parts that compiled code holds."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided


def from_parts(real: Any, imag: Any) -> Any:
    """Parts that are views of one complex array give that array, or a view of it."""
    if np.iscomplexobj(real):
        raise TypeError(
            "a derivative of a complex value by a complex value is not one complex number;"
            " use jvp, vjp or hvp, or return the real and imaginary parts apart"
        )
    if type(real) is float:
        return complex(real, imag)
    is_scalar, real, imag = isinstance(real, np.generic), np.asarray(real), np.asarray(imag)
    dtype = np.result_type(real, np.complex64)
    if _are_interleaved(real, imag):
        pairs = as_strided(real, (*real.shape, 2), (*real.strides, real.itemsize))
        view, owner = pairs.view(dtype)[..., 0], real.base
        return owner if isinstance(owner, np.ndarray) and _place(owner) == _place(view) else view
    joined = np.empty(real.shape, dtype)
    joined.real, joined.imag = real, imag
    return joined[()] if is_scalar else joined


def _are_interleaved(real: Any, imag: Any) -> bool:
    shares = real.base is not None and real.size and real.strides == imag.strides
    return bool(shares and imag.ctypes.data - real.ctypes.data == real.itemsize)


def _place(array: Any) -> tuple[Any, ...]:
    return array.ctypes.data, array.shape, array.strides, array.dtype
