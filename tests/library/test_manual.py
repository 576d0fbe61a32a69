"""The manual names every function in the registry."""

import re

import manual

from retrograd.library.registry import IMPLEMENTATIONS


def test_the_tables_are_current():
    assert manual.PAGE.read_text() == manual.current(), f"run python {manual.__file__}"


def test_the_language_page_names_the_other_functions():
    listed = {id(entry.implementation.target) for entry in manual.supported()}
    others = [each.target for key, each in IMPLEMENTATIONS.items() if key not in listed]
    names = "language", "numpy", "functions", "sparse", "solvers"
    pages = (manual.PAGE.with_name(f"{name}.md").read_text() for name in names)
    words = set(re.findall(r"\w+", " ".join(pages)))
    public = [f for f in others if not (getattr(f, "__module__", "") or "").startswith("retrograd")]
    assert {target.__name__ for target in public} - words == set()
