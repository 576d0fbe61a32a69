"""Objects of NumPy's and SciPy's classes that compiled code makes, such as a spline.

A stand-in has the real class and its attributes' names, so the library's source for a method serves
it and a real object alike.
"""

from dataclasses import dataclass

from retrograd.frontend.core.frame import Frame
from retrograd.frontend.core.values import Compound, Object
from retrograd.library import primitives
from retrograd.library.registry import emits
from retrograd.trees.kinds import Static
from retrograd.trees.sorts import Sort


@dataclass(frozen=True)
class StandInSort(Sort):
    """Its items are the attributes that its methods need."""

    cls: type
    names: tuple[str, ...]
    constants: tuple[Object, ...]  # among them, so that unlike objects meet as a union
    is_partial = True

    @property
    def python_class(self) -> type:
        return self.cls

    @property
    def labels(self) -> tuple[str, ...]:
        return self.names


@emits(primitives.instance_of)
def instance_of(frame: Frame, cls: Static, /, **attributes: Object) -> Object:
    items = tuple(attributes.values())
    constants = tuple(each for each in items if isinstance(each, Static))
    return Compound(StandInSort(cls.object, tuple(attributes), constants), items)
