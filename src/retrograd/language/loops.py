"""Loop markers. Under CPython they are plain ranges."""


def prange(*bounds: int, independent: bool = False) -> range:
    """A `range` whose iterations may run in parallel.

    The compiler proves that they do not conflict. Where that depends on array contents,
    `independent=True` is your promise that they do not.
    """
    return range(*bounds)
