"""The examples of the manual and of the docstrings run, and the links lead somewhere."""

import doctest
import os
import re
import runpy
import statistics
from pathlib import Path

import numpy as np
import pytest
from differential import translated

import retrograd as rg
from retrograd.ir import ops
from retrograd.library.registry import IMPLEMENTATIONS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
CONTRIBUTING = ROOT / "CONTRIBUTING.md"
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


@pytest.mark.filterwarnings("error::retrograd.InterpretedWarning")  # unless the page expects it
@pytest.mark.parametrize("page", [p for p in SELF_CONTAINED if code_of(p)], ids=os.path.basename)
def test_code_blocks_run(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text(PRELUDE + code_of(page))
    assert runpy.run_path(str(script))["rg"] is rg


@pytest.mark.parametrize("page", [*PAGES, CONTRIBUTING], ids=os.path.basename)
def test_links_lead_to_files_and_headings(page):
    def anchors(path):
        headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
        return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}

    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)


@pytest.mark.parametrize("page", [*PAGES, CONTRIBUTING], ids=os.path.basename)
def test_the_files_that_a_page_names_exist(page):
    package = ROOT / "src" / "retrograd"
    folders = ROOT, ROOT / "benchmarks", ROOT / "examples", package, package / "autodiff/reverse"
    prose = re.sub(r"```(python|text).*?```", "", page.read_text("utf-8"), flags=re.S)
    named = re.findall(r"(?:`|python )((?:\w+/)+(?:\w+\.(?:py|md))?|\w+\.py)[`\s]", prose)
    missing = {name for name in named if not any((each / name).exists() for each in folders)}
    assert missing <= {"fit.py", "__init__.py"}  # the reader's script, and every package's own


def test_the_lists_of_pages_agree():
    order = re.findall(r"[\w-]+\.md", (ROOT / "mkdocs.yml").read_text())
    assert sorted(order) == sorted(page.name for page in ROOT.glob("docs/*.md"))
    for page in ROOT / "README.md", ROOT / "docs" / "index.md":
        rows = "".join(re.findall(r"^\|.*", page.read_text("utf-8"), re.M))
        assert re.findall(r"[\w-]+\.md", rows) == order[1:]


def test_the_api_page_lists_the_public_names_and_no_others():
    tables = (ROOT / "docs" / "api.md").read_text().partition("## Options")[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", tables, re.M))
    assert set(re.findall(r"`(\w+)[^`]*`", first_cells)) == set(rg.__all__)


@pytest.mark.heavy
def test_the_contributors_examples_work(tmp_path):
    def mean(x):
        return statistics.harmonic_mean(x)

    (script := tmp_path / "page.py").write_text(code_of(CONTRIBUTING))
    defined = runpy.run_path(str(script))
    try:
        gradient = rg.grad(mean, fallback=False)(np.array([1.0, 3.0]))
    finally:
        del IMPLEMENTATIONS[id(statistics.harmonic_mean)]
    assert gradient == pytest.approx([9 / 8, 1 / 8])
    before = translated(lambda x: abs(abs(x)), 1.0).program
    programs = before, defined["drop_nested_abs"](before)
    assert [sum(op.code is ops.ABS for op in each.walk()) for each in programs] == [2, 1]
