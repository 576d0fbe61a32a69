"""The parts of an argument, as the user would write them: `params["k"]`, `state.v[2, 0]`."""

from collections.abc import Iterable, Sequence

from retrograd.trees.kinds import Kind, leaf_types
from retrograd.trees.sorts import ComplexSort, DictSort


def argument_names(names: Iterable[str], kinds: Iterable[Kind]) -> list[str]:
    """A name for each leaf of the arguments."""
    return [leaf for pair in zip(names, kinds, strict=False) for leaf in leaf_names(*pair)]


def leaf_names(name: str, kind: Kind) -> list[str]:
    if kind.children is None:
        return [name] * len(leaf_types(kind))
    sort, places = kind.sort, range(len(kind.children))
    if isinstance(sort, DictSort):
        steps = [f"[{key!r}]" for key in sort.labels]
    else:
        labels = ("real", "imag") if isinstance(sort, ComplexSort) else sort.labels
        steps = [f".{labels[k]}" if k < len(labels) else f"[{k}]" for k in places]
    return [each for k in places for each in leaf_names(name + steps[k], kind.children[k])]


def element_name(name: str, index: Iterable[int]) -> str:
    indices = ", ".join(str(int(each)) for each in index)
    return f"{name}[{indices}]" if indices else name


def listing(names: Sequence[str], most: int = 4) -> str:
    quoted = [f"`{name}`" for name in names]
    if len(quoted) > most:
        quoted[most - 1 :] = [f"{len(quoted) - most + 1} others"]
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))
