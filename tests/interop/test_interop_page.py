import runpy

import pytest
from test_manual import ROOT, check_docstring, code_of

import retrograd as rg


def test_its_code_blocks_run(tmp_path):
    (script := tmp_path / "page.py").write_text(code_of(ROOT / "docs" / "interop.md"))
    assert runpy.run_path(str(script))["slope"] < 0


@pytest.mark.parametrize("library", ["jax", "torch"])
def test_wrap_has_an_example_that_runs(library):
    check_docstring(getattr(rg.interop, library).wrap)
