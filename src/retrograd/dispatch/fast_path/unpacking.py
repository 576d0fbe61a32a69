"""Writes a function that turns calls of one shape into calls with only positional atoms.

    f(x, Params(k=2.0, n=7), dt=0.1)   ->   def unpack(*args, **keywords):
                                                v0, v1 = args
                                                if type(v1) is Params and ...:
                                                    v2, v3 = fields(v1)
                                                    return shortcut(v0, v2, v3, keywords["dt"])

Straight code does that in a tenth of the time that a walk would take.
"""

from collections.abc import Callable, Sequence
from itertools import count
from types import MemberDescriptorType
from typing import Any

from retrograd.trees.kinds import CompoundKind, InstanceKind, Kind
from retrograd.trees.sorts import COMPLEX, DictSort, ListSort, TupleSort

MISSED = object()  # what the shortcut gives if its own tests fail


def parts(kind: Kind) -> Sequence[Kind] | None:
    """The `children` of a walk to which a complex value is an atom."""
    return None if isinstance(kind, CompoundKind) and kind.sort == COMPLEX else kind.children


class Unpacker:
    """Each value is known by the expression that gives it."""

    def __init__(self, positional: int, keywords: Sequence[str]) -> None:
        self._lines: list[str] = []
        self._known: dict[str, Any] = {"MISSED": MISSED}
        self._numbers = count()
        self._instances: list[str] = []
        self.arguments = self._take("args", positional)
        self.arguments += self._items("keywords", tuple(keywords))

    def known(self, thing: Any) -> str:
        self._known[name := f"k{next(self._numbers)}"] = thing
        return name

    def atoms(self, value: str, kind: Kind) -> list[str] | None:
        """Take a value apart, in the order of `trees.walk.nodes`. None if it has another sort."""
        if parts(kind) is None:
            return [value]
        if not isinstance(kind, CompoundKind | InstanceKind):
            return None
        self._require(f"type({value}) is {self.known(kind.sort.python_class)}")
        if isinstance(kind, InstanceKind):
            items = self._fields(value, kind)
        elif isinstance(kind.sort, DictSort):
            items = self._items(value, kind.sort.names)
        elif isinstance(kind.sort, ListSort) or (
            isinstance(kind.sort, TupleSort) and kind.sort.is_plain
        ):
            items = self._take(value, len(kind.items))
        else:
            return None
        found = [self.atoms(*pair) for pair in zip(items, kind.items, strict=True)]
        return None if None in found else [atom for part in found for atom in part or ()]

    def finish(
        self, atoms: Sequence[str], shortcut: Callable[..., Any], otherwise: Callable[..., Any]
    ) -> Callable[..., Any]:
        if len(self._instances) > 1:  # one that is passed twice has another kind
            identities = ", ".join(f"id({each})" for each in self._instances)
            self._require(f"len({{{identities}}}) == {len(self._instances)}")
        source = [
            "def unpack(*args, **keywords):",
            "  try:",
            *(f"    {line}" for line in self._lines),
            "  except (AttributeError, LookupError, ValueError):",
            "    pass",
            "  else:",
            f"    if (result := {self.known(shortcut)}({', '.join(atoms)})) is not MISSED:",
            "      return result",
            f"  return {self.known(otherwise)}(*args, **keywords)",
        ]
        names = {"__name__": __name__, **self._known}
        exec(compile("\n".join(source), "<unpack>", "exec"), names)
        unpack: Callable[..., Any] = names.pop("unpack")
        return unpack

    def _items(self, mapping: str, keys: tuple[Any, ...]) -> list[str]:
        self._require(f"(*{mapping},) == {self.known(keys)}" if keys else f"not {mapping}")
        if not all(type(key) is str for key in keys):  # 1, 1.0 and True are equal
            self._require(f"repr((*{mapping},)) == {repr(keys)!r}")
        return self._take(f"{mapping}.values()", len(keys)) if keys else []

    def _fields(self, instance: str, kind: InstanceKind) -> list[str]:
        """Read with no help from its class, as `InstanceSort.split` does."""
        self._instances.append(instance)
        slots = {name: slot for name in kind.names if (slot := slot_of(kind.cls, name))}
        if kind.cls.__dictoffset__:
            self._require(f"len(state := {instance}.__dict__) == {len(kind.names) - len(slots)}")
        reads = {name: f"{self.known(slot.__get__)}({instance})" for name, slot in slots.items()}
        return [self._let(reads.get(name, f"state[{name!r}]")) for name in kind.names]

    def _let(self, expression: str) -> str:
        self._lines.append(f"{(name := f'v{next(self._numbers)}')} = {expression}")
        return name

    def _take(self, iterable: str, length: int) -> list[str]:
        names = [f"v{next(self._numbers)}" for _ in range(length)]
        self._lines.append(f"[{', '.join(names)}] = {iterable}")
        return names

    def _require(self, condition: str) -> None:
        self._lines.append(f"if not ({condition}): raise LookupError")


def slot_of(cls: type, name: str) -> MemberDescriptorType | None:
    return slot if isinstance(slot := getattr(cls, name, None), MemberDescriptorType) else None
