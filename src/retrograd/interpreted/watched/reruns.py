"""Makes a call again, as nearly unseen as can be."""

import io
import random
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from copy import deepcopy
from typing import Any

import numpy as np

from retrograd.interpreted import runs


class Reruns:
    """Keeps the arguments, and the states of the global random generators, as they are now."""

    def __init__(self, args: Sequence[Any], keywords: dict[str, Any]) -> None:
        self._given = [_copy(each) for each in (tuple(args), keywords)]
        self._states = _random_states()

    @contextmanager
    def again(self, watcher: runs.Watcher | None = None) -> Iterator[list[Any]]:
        """A context with copies of the arguments and keywords, which drops prints and warnings."""
        token, later = runs.watcher.set(watcher), _random_states()
        try:
            _restore(*self._states)
            with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
                yield list(map(_copy, self._given))
        finally:
            runs.watcher.reset(token)
            _restore(*later)


def _copy(value: Any) -> Any:
    """A deep copy. What cannot be copied, as an open file cannot, is shared."""
    try:
        return deepcopy(value)
    except (TypeError, RuntimeError):
        if type(value) is dict:
            return {key: _copy(item) for key, item in value.items()}
        return type(value)(map(_copy, value)) if type(value) in (tuple, list) else value


def _random_states() -> tuple[Any, Any]:
    return random.getstate(), np.random.get_state(legacy=False)


def _restore(pythons: Any, numpys: Any) -> None:
    random.setstate(pythons)
    np.random.set_state(numpys)
