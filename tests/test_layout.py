"""The folders explain themselves."""

import ast
from pathlib import Path

import pytest

import retrograd

ROOT = Path(retrograd.__file__).parent
PACKAGES = sorted(str(each.parent.relative_to(ROOT)) for each in ROOT.glob("*/**/__init__.py"))


@pytest.mark.parametrize("package", PACKAGES)
def test_a_package_says_what_its_files_do(package):
    folder = ROOT / package
    text = ast.get_docstring(ast.parse((folder / "__init__.py").read_text()))
    files = {each.stem for each in folder.glob("*.py")} - {"__init__"}
    files |= {each.parent.name for each in folder.glob("*/__init__.py")}
    assert {name for name in files if f"`{name}`" not in text} == set()
