"""The examples of the manual and of the docstrings run, and the links lead somewhere."""

import doctest
import os
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

import retrograd as rg

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Pages that need other libraries are run by the tests of those.
SELF_CONTAINED = [page for page in PAGES if page.name != "interop.md"]
PRELUDE = "import math\nimport numpy as np\nimport retrograd as rg\n"


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))


def check_docstring(function):
    names = {"np": np, "rg": rg, "__name__": "__main__"}
    test = doctest.DocTestParser().get_doctest(function.__doc__, names, function.__name__, None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS, verbose=False).run(test)
    assert outcome.attempted and not outcome.failed


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("name", [name for name in rg.__all__ if name != "interop"])
def test_a_public_name_has_an_example_that_runs(name):
    check_docstring(getattr(rg, name))


@pytest.mark.parametrize("page", [p for p in SELF_CONTAINED if code_of(p)], ids=os.path.basename)
def test_code_blocks_run(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(PRELUDE + code_of(page))
    assert runpy.run_path(str(script))["rg"] is rg


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=os.path.basename)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_page_lists_every_public_name():
    listed = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in rg.__all__ if not re.search(rf"`{name}\b", listed)] == []
