"""The manual's table of NumPy's functions is the registry's. Run this file to rewrite it."""

import inspect
import re
from collections import defaultdict
from pathlib import Path

import numpy as np

import retrograd  # noqa: F401  (which fills the registry)
from retrograd.library.registry import IMPLEMENTATIONS, Arrays, find

DOCS = Path(__file__).parents[2] / "docs"
HEADING = "## Supported functions\n"
OWNERS = {"np.": np, "np.linalg.": np.linalg, "ndarray.": np.ndarray, "ufunc.": np.ufunc}


def supported():
    for prefix, owner in OWNERS.items():
        for name, member in sorted(vars(owner).items()):
            if not name.startswith("_") and (implementation := find(member)):
                yield prefix, name, implementation


def parameters(implementation, is_method):
    """Those that it takes, by name."""
    names = inspect.signature(implementation.function).parameters.values()
    shown = ["*" * (each.kind is each.VAR_POSITIONAL) + each.name for each in names]
    return ", ".join(shown[implementation.emits_ir + is_method :])


def table():
    lists, rows = defaultdict(list), defaultdict(list)
    for prefix, name, each in supported():
        if isinstance(each.target, np.ufunc) and each.arrays is Arrays.ELEMENTWISE:
            lists["Ufuncs"].append(f"`{name}`")
        elif isinstance(each.target, type) and issubclass(each.target, np.generic):
            lists["Scalar types"].append(f"`{name}`")
        else:
            arguments = parameters(each, is_method=not prefix.startswith("np"))
            rows[f"`{prefix}*`"].append(
                f"`{name}({arguments})`" if callable(each.target) else f"`{name}`"
            )
    body = "".join(f"| {group} | {' '.join(names)} |\n" for group, names in (lists | rows).items())
    return f"{HEADING}\n| Group | Names, with the arguments that they take |\n| --- | --- |\n{body}"


def current():
    return (DOCS / "numpy.md").read_text().partition(HEADING)[0] + table()


def test_the_table_is_current():
    assert (DOCS / "numpy.md").read_text() == current(), f"run python {__file__}"


def test_the_language_page_names_the_other_functions():
    listed = {id(each.target) for *_, each in supported()}
    others = [each.target for key, each in IMPLEMENTATIONS.items() if key not in listed]
    public = [f for f in others if not (getattr(f, "__module__", "") or "").startswith("retrograd")]
    words = set(re.findall(r"\w+", (DOCS / "language.md").read_text()))
    assert {target.__name__ for target in public} <= words


if __name__ == "__main__":
    (DOCS / "numpy.md").write_text(current())
