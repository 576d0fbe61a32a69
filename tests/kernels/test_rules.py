"""What a kernel may not do, and how it is told."""

import textwrap

import numpy as np
import pytest
from differential import load

import retrograd as rg

HEAD = "import numpy as np\nfrom retrograd import *\ndef f(x, n):\n"
IN_A_BLOCK = {
    "for t in threads(8):\n  v = x[t]\nx[0] = v": "is read by another thread, or after",
    "for t in threads(8):\n  v = x[t]\nfor t in threads(8):\n  x[t] = v": "read by another thread",
    "for t in threads(8):\n  x[t] = 1.0\nx[0] = t": "is read by another thread, or after",
    "v = 0.0\nfor t in threads(8):\n  v += x[t]\n  x[t] = v": "is read by another thread",
    "p = private(8)\nfor t in threads(8):\n  x[t] = p[7 - t]": "indexed first by the number",
    "p = private(8)\nfor t in threads(8):\n  p[t] = x[t]\nx[0] = p[0]": "indexed first by",
    "p = private(8, 9)\nfor t in threads(8):\n  x[t] = p[0, t]": "indexed first by the number",
    "for t in threads(1025):\n  x[t] = 1.0": "1025 threads, and the limit is 1024",
    "s = shared((64, 97))\nx[0] = s[n, n]": "49,664 bytes of shared memory, .* limit is 49,152",
    "s, r = shared(4000), shared(4000)\nx[0] = s[n] + r[n]": "64,000 bytes of shared memory",
    "s = shared(n)\nx[0] = s[1]": "shape of a shared array must be constant",
    "for t in threads(n):\n  x[t] = 1.0": "bounds of a threads loop must be constants",
    "for t in threads(n, 8):\n  x[t] = 1.0": "first thread .* must be a constant",
    "for t in threads(8):\n  for u in threads(8):\n    x[t] += u": "in no other threads loop",
    "for t in threads(8):\n  s = shared(8)\n  x[t] = s[t]": "outside its threads loops",
    "for c in blocks(2):\n  x[c] = 1.0": "cannot be inside another kernel",
    "for t in threads(8):\n  if x[t] > 0:\n    break": "a threads loop cannot be left",
}
OUTSIDE = {
    "for t in threads(8):\n  x[t] = 1.0": "must be inside a blocks loop",
    "s = shared(8)\nx[0] = s[n]": "must be made inside a blocks loop",
    "for b in blocks(2):\n  for t in threads(8):\n    x[t] = b": "of a blocks loop both write",
}
REFUSED = OUTSIDE | {
    f"for b in blocks(1):\n{textwrap.indent(body, '  ')}": text for body, text in IN_A_BLOCK.items()
}


@pytest.mark.parametrize("body", REFUSED)
def test_it_is_refused_with_its_line(body, tmp_path):
    f = load(tmp_path / "bad.py", HEAD + textwrap.indent(body, "  ")).f
    with pytest.raises(rg.CompileError, match=REFUSED[body]) as caught:
        rg.jit(f)(np.ones(2000), 3)
    assert 'bad.py", line' in str(caught.value) and "Hint" in str(caught.value)


def test_the_markers_are_plain_under_python():
    assert (rg.blocks(3), rg.threads(4), rg.threads(2, 4)) == (range(3), range(4), range(2, 4))
    assert rg.shared((2, 3), np.int32).dtype == np.int32
    assert [rg.private(4, shape).shape for shape in ((), 2, (2, 3))] == [(4,), (4, 2), (4, 2, 3)]
