"""A generator's state as an array of words, which tapes and checkpoints treat as any other.

    PCG64     engine, has a spare, the spare 32 bits, state (low, high), increment (low, high)
    MT19937   engine, has a spare, the spare normal's bits, position, 624 words of key

`runtime/native/random.ll` reads the same layout.
"""

import random
import sys
from typing import Any

import numpy as np

PCG64, MT19937 = 0, 1
ENGINE, HAS_SPARE, SPARE, POSITION, KEY = range(5)
KEY_WORDS = 624

_WORD = 2**64


def engine_of(value: Any) -> Any:
    """What holds the state of a generator that compiled code can draw from, or else None."""
    if (cls := type(value)) is random.Random:
        return value
    if (module := sys.modules.get("numpy.random")) is None:
        return None
    if cls is module.Generator and type(value.bit_generator) in (module.PCG64, module.MT19937):
        return value.bit_generator
    is_legacy = cls is module.RandomState and type(value._bit_generator) is module.MT19937
    return value if is_legacy else None


def read_state(engine: Any) -> np.ndarray[Any, Any]:
    if isinstance(engine, random.Random):
        _, (*key, position), spare = engine.getstate()
        return _twister(key, position, spare)
    state = _state_of(engine)
    inner = state["state"]
    if state["bit_generator"] == "MT19937":
        spare = state["gauss"] if state.get("has_gauss") else None
        return _twister(inner["key"], inner["pos"], spare)
    halves = (half for name in ("state", "inc") for half in divmod(inner[name], _WORD)[::-1])
    return np.array([PCG64, state["has_uint32"], state["uinteger"], *halves], np.uint64)


def write_state(engine: Any, words: np.ndarray[Any, Any]) -> None:
    """The inverse of `read_state`."""
    kind, has_spare, spare, *rest = words.tolist()
    normal = float(words.view(np.float64)[SPARE])
    if isinstance(engine, random.Random):
        engine.setstate((engine.VERSION, (*rest[1:], rest[0]), normal if has_spare else None))
        return
    state = _state_of(engine)
    if kind == PCG64:
        state["state"] = {"state": rest[0] + rest[1] * _WORD, "inc": rest[2] + rest[3] * _WORD}
        state.update(has_uint32=has_spare, uinteger=spare)
    else:
        state["state"] = {"key": words[KEY:].astype(np.uint32), "pos": rest[0]}
    if isinstance(engine, np.random.RandomState):
        engine.set_state(state | {"has_gauss": has_spare, "gauss": normal})
    else:
        engine.state = state


def _state_of(engine: Any) -> Any:
    is_legacy = isinstance(engine, np.random.RandomState)
    return engine.get_state(legacy=False) if is_legacy else engine.state


def _twister(key: Any, position: int, spare: float | None) -> np.ndarray[Any, Any]:
    words = np.empty(KEY + KEY_WORDS, np.uint64)
    words[:KEY], words[KEY:] = (MT19937, spare is not None, 0, position), key
    words.view(np.float64)[SPARE] = spare or 0.0
    return words
