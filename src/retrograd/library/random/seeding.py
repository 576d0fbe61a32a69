"""The states that seeds give. All the arithmetic is on 32-bit words, held in wider integers."""

from typing import Any

import numpy as np

from retrograd.library.primitives import flat, native, refuse
from retrograd.library.random.states import ENGINE, KEY, KEY_WORDS, MT19937, PCG64, POSITION
from retrograd.library.registry import internal

_MASK = 2**32 - 1
POOL = 4  # words, in NumPy's SeedSequence


@internal
def require_seed(seed: Any) -> None:
    if seed is None:
        refuse(
            "a generator made in compiled code needs a seed, so that a replay can repeat it",
            "pass a seed, or make the generator outside and pass it in",
        )


@internal
def words_of(seed: Any) -> Any:
    """Each integer as the fewest words that hold it, the lowest first."""
    integers = flat(np.asarray(seed) | 0)  # which a float refuses
    words, count = np.empty(2 * len(integers), np.int64), 0
    for integer in integers:
        if integer < 0:
            raise ValueError("expected non-negative integer")
        wide = np.uint64(integer)
        words[count], words[count + 1] = wide & _MASK, wide >> 32
        count += 1 + int(wide > _MASK)
    return words[:count]


@internal
def _hashed(word: int, constant: int, multiplier: int) -> Any:
    """The word, and the constant for the next."""
    following = constant * multiplier & _MASK
    word = (word ^ constant) * following & _MASK
    return word ^ word >> 16, following


@internal
def _pool(entropy: Any) -> Any:
    pool, constant = np.empty(POOL, np.int64), 0x43B0D7E5
    for k in range(POOL):
        pool[k], constant = _hashed(
            int(entropy[k]) if k < len(entropy) else 0, constant, 0x931E8875
        )
    for source in range(max(len(entropy), POOL)):
        for target in range(POOL):
            if source != target:
                given = int(pool[source] if source < POOL else entropy[source])
                word, constant = _hashed(given, constant, 0x931E8875)
                mixed = (0xCA01F9DD * pool[target] - 0x4973F715 * word) & _MASK
                pool[target] = mixed ^ mixed >> 16
    return pool


@internal
def keyed(words: Any, spawn_key: Any) -> Any:
    """The entropy of a spawned sequence."""
    if not spawn_key:
        return words
    return np.concatenate((np.pad(words, (0, max(POOL - len(words), 0))), words_of(spawn_key)))


@internal
def seeded_pcg(words: Any) -> Any:
    pool, constant, halves = _pool(words), 0x8B51F9DD, np.zeros(4, np.uint64)
    for k in range(8):
        word, constant = _hashed(int(pool[k % POOL]), constant, 0x58F38DED)
        halves[k // 2] |= np.uint64(word) << np.uint64(32 * (k % 2))
    step_low, step_high = halves[3] << 1 | 1, halves[2] << 1 | halves[3] >> 63
    low = halves[1] + step_low
    high = halves[0] + step_high + np.uint64(low < step_low)
    state = np.array((PCG64, 0, 0, low, high, step_low, step_high), np.uint64)
    native("standard_uniform", state, np.empty(1), 1)  # seeding ends with one step
    return state


@internal
def twister_from_word(state: Any, word: int) -> None:
    state[:KEY] = 0
    state[ENGINE], state[POSITION] = MT19937, KEY_WORDS
    for k in range(KEY_WORDS):
        state[KEY + k] = word
        word = (1812433253 * (word ^ word >> 30) + k + 1) & _MASK


@internal
def twister_from_words(state: Any, words: Any) -> None:
    twister_from_word(state, 19650218)
    key, place, first = state[KEY:], 1, max(KEY_WORDS, len(words))
    for k in range(first + KEY_WORDS - 1):
        earlier, j = int(key[place - 1]), k % len(words)
        mixed = int(key[place]) ^ (earlier ^ earlier >> 30) * (1664525 if k < first else 1566083941)
        key[place] = (mixed + (int(words[j]) + j if k < first else -place)) & _MASK
        place += 1
        if place == KEY_WORDS:
            key[0], place = key[KEY_WORDS - 1], 1
    key[0] = 2**31


@internal
def seed_as_numpy(state: Any, seed: Any) -> None:
    require_seed(seed)
    words = flat(np.asarray(seed) | 0)
    if len(words) == 0 or np.any((words < 0) | (words > _MASK)):
        raise ValueError("Seed must be between 0 and 2**32 - 1")
    if np.ndim(seed) == 0 or (isinstance(seed, np.ndarray) and len(words) == 1):
        twister_from_word(state, int(words[0]))
    else:
        twister_from_words(state, words)


@internal
def seed_as_python(state: Any, seed: Any) -> None:
    require_seed(seed)
    twister_from_words(state, words_of(abs(seed)))
