"""Library functions that emit IR themselves. Importing this registers them."""

from retrograd.frontend.emitters import arrays, elementary, iterables, numbers, objects

__all__ = ["arrays", "elementary", "iterables", "numbers", "objects"]
