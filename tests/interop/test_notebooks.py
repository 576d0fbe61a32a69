import subprocess
import sys
from xml.etree import ElementTree

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import retrograd as rg

PRODUCT = '''
%precision 3
def product(x):
    """All the <b>factors</b> & no more."""
    total = 1.0
    for i in range(len(x)):
        if i < 9:  # <script>
            total *= bend(x[i])
    return total
'''


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell takes it over
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.display_formatter.active_types = ["text/plain", "text/html"]
    run(shell, "import numpy as np, retrograd as rg\nx = np.array([2.0, 3.0])")
    run(shell, "def bend(v):\n    return v * v")
    run(shell, PRODUCT)
    yield shell
    InteractiveShell.clear_instance()


def run(shell, cell):
    outcome = shell.run_cell(cell, store_history=True)
    outcome.raise_error()
    return outcome.result


def test_cells_compile_and_can_be_run_again(shell):
    assert run(shell, "slope = rg.grad(product)\nslope(x)").tolist() == [36, 24]
    run(shell, "def bend(v):\n    return 2 * v")
    assert run(shell, "slope(x)").tolist() == [12, 8]
    assert run(shell, "rg.grad(lambda v: v**3)(2.0)") == 12


def test_help_shows_the_function(shell):
    run(shell, "slope = rg.grad(product)")
    found = shell.object_inspect("slope")
    assert found["definition"] == "slope(x)" and found["docstring"].startswith("All the")
    assert run(shell, "slope.__name__") == "product"


def test_errors_quote_the_cell(shell):
    with pytest.raises(IndexError, match=r"return x\[7\]"):
        run(shell, "@rg.jit\ndef beyond(x):\n    return x[7]\nbeyond(x)")
    with pytest.raises(rg.CompileError, match="define the function in a file or a notebook cell"):
        run(shell, "exec('def hidden(x): return x')\nrg.jit(hidden)(x)")


def test_a_report_is_annotated_source(shell):
    formats, _ = shell.display_formatter.format(run(shell, "rg.explain(product, x, argnums=0)"))
    page = ElementTree.fromstring(formats["text/html"].replace("<br>", "<br/>"))
    rows = [["".join(cell.itertext()) for cell in row] for row in page.iter("tr")]
    remarks = {row[1]: row[2] for row in rows if len(row) == 3}
    assert set(PRODUCT.splitlines()[2:]) <= set(remarks)
    assert remarks["    for i in range(len(x)):"].startswith("loop serial")
    assert any("tape " in remark for remark in remarks.values())
    assert "<script>" not in formats["text/html"]


def test_functions_of_cells_reach_another_process(shell):
    task = run(shell, "import pickle\npickle.dumps((rg.grad(product), x))")
    worker = "import pickle, sys; f, x = pickle.load(sys.stdin.buffer); print(f(x).tolist())"
    assert subprocess.check_output([sys.executable, "-c", worker], input=task) == b"[36.0, 24.0]\n"
