import runpy

from test_manual import ROOT, code_of


def test_its_code_blocks_run(tmp_path):
    (script := tmp_path / "page.py").write_text(code_of(ROOT / "docs" / "interop.md"))
    assert runpy.run_path(str(script))["slope"] < 0
