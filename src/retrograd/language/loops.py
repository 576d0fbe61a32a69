"""Loop markers. Under CPython they are plain ranges."""


def prange(*bounds: int, independent: bool = False) -> range:
    """A `range` whose iterations may run in parallel.

    The compiler proves that they do not conflict. Where that depends on array contents,
    `independent=True` is your promise that they do not.

    >>> def total(x):
    ...     result = 0.0
    ...     for i in rg.prange(len(x)):
    ...         result += x[i]
    ...     return result
    >>> float(rg.jit(total)(np.ones(1000)))
    1000.0
    """
    return range(*bounds)
