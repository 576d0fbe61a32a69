"""Cooperative kernels, each labelled with its fewest barriers or as racy.

A barrier stands between uniform statements, with the loops left as they are. A uniform statement
that reads memory is a read by every thread. Zeroing a shared array is not counted.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from retrograd import blocks, private, shared, threads


@dataclass(frozen=True)
class Case:
    f: Callable
    args: Callable
    barriers: int = 0
    flag_ids: int = 0
    races: bool | str = False  # "data" if array contents decide


CASES = {}


def kernel(args, **labels):
    def register(f):
        CASES[f.__name__] = Case(f, args, **labels)
        return f

    return register


def data(*shape):
    """Distinct, unordered whole numbers, so that sums are exact in any order."""
    n = int(np.prod(shape))
    return (np.random.default_rng(n).permutation(n) + 1.0).reshape(shape)


@kernel(lambda: (data(128), np.zeros(128)), barriers=0)
def bind_under_guard(x, out):
    """v inherits t < 64 from its guard; without that it would meet the mirrored half."""
    for b in blocks(1):
        tile = shared(128)
        for t in threads(128):
            if t < 64:
                v = t
                tile[v] = x[t]
        for t in threads(128):
            if t >= 64:
                w = 191 - t
                tile[w] = -x[t]
        for t in threads(128):
            if t < 64:
                out[t] = tile[t]
            else:
                out[t] = tile[191 - t]


@kernel(lambda: (data(64), np.zeros(64), 23), barriers=0)
def named_boolean_guards(x, out, n):
    """Guards held in variables split the tile at a run-time n; the parts never meet."""
    for b in blocks(1):
        tile = shared(64)
        for t in threads(64):
            cond = t < n
            if cond:
                tile[t] = x[t]
        for t in threads(64):
            cond = t < n
            rest = not cond
            if rest:
                tile[n + 63 - t] = -x[t]
        for t in threads(64):
            cond = t < n
            if cond:
                out[t] = tile[t]
            else:
                out[t] = tile[n + 63 - t]


@kernel(lambda: (data(64), np.zeros(64)), barriers=0)
def xor_swizzle_stays_private(x, out):
    """Each even thread owns a swizzled even slot and its xor-1 neighbour."""
    for b in blocks(1):
        tile = shared(64)
        for t in threads(64):
            if t % 2 == 0:
                tile[t ^ ((t >> 3) & 6)] = x[t]
        for t in threads(64):
            if t % 2 == 0:
                p = t ^ ((t >> 3) & 6)
                tile[p ^ 1] = 3.0 * tile[p]
        for t in threads(64):
            if t % 2 == 0:
                out[t] = tile[(t ^ ((t >> 3) & 6)) + 1]


@kernel(lambda: (data(64), np.zeros(256)), barriers=1)
def first_warp_feeds_block(x, out):
    """32 threads fill two tables that all 128 read; one barrier serves both."""
    for b in blocks(2):
        scale = shared(32)
        shift = shared(32)
        for t in threads(128):
            if t < 32:
                scale[t] = x[b * 32 + t]
        for t in threads(128):
            if t < 32:
                shift[t] = x[b * 32 + 31 - t]
        for t in threads(128):
            out[b * 128 + t] = t * scale[t % 32] + shift[t // 4]


@kernel(lambda: (data(16, 16), np.zeros((16, 16))), barriers=1)
def padded_transpose(x, out):
    """Rows go in and columns come out; indices use // and % of the thread number."""
    for b in blocks(4):
        top = b // 2 * 8
        left = b % 2 * 8
        tile = shared((8, 9))
        for t in threads(64):
            tile[t // 8, t % 8] = x[top + t // 8, left + t % 8]
        for t in threads(64):
            out[left + t // 8, top + t % 8] = tile[t % 8, t // 8]


@kernel(lambda: (data(64), np.zeros(64)), barriers=2)
def overwrite_at_offset(x, out):
    """Write after write: thread t replaces what thread 20 + t stored, which reads it next."""
    for b in blocks(1):
        tile = shared(64)
        for t in threads(64):
            tile[t] = x[t]
        for t in threads(12):
            tile[20 + t] = -1.0
        for t in threads(64):
            out[t] = tile[t]


@kernel(lambda: (data(128), np.zeros(128), np.zeros(128)), barriers=1)
def global_read_back(x, scratch, out):
    """No shared memory at all: the exchange goes through a global array."""
    for b in blocks(2):
        for t in threads(64):
            scratch[b * 64 + t] = 2.0 * x[b * 64 + t]
        for t in threads(64):
            out[b * 64 + t] = scratch[b * 64 + (t + 32) % 64]


@kernel(lambda: (data(64), np.arange(64) * 6 % 64, np.zeros(64)), barriers=1)
def gather_by_loaded_index(x, where, out):
    """A loaded index may name any slot; repeated indices are fine since they only read."""
    for b in blocks(1):
        tile = shared(64)
        for t in threads(64):
            tile[t] = x[t]
        for t in threads(64):
            j = where[t]
            out[t] = tile[j]


@kernel(lambda: (np.sqrt(data(256) - 1).astype(np.int64), np.zeros(16)), barriers=2)
def histogram(keys, out):
    """Barriers go after clearing and before reading, none between the accumulations."""
    for b in blocks(2):
        bins = shared(16)
        for t in threads(16):
            bins[t] = 0.0
        for t in threads(64):
            bins[keys[b * 128 + t]] += 1.0
        for t in threads(64):
            bins[keys[b * 128 + 64 + t]] += 1.0
        for t in threads(16):
            out[t] += bins[t]


@kernel(lambda: (data(5, 64), np.zeros(64), 5), barriers=1)
def double_buffered_prefetch(x, out, steps):
    """One barrier at the top of the loop covers the prologue and both buffers."""
    for b in blocks(1):
        ring = shared((2, 64))
        for t in threads(64):
            ring[0, t] = x[0, t]
        for k in range(steps):
            for t in threads(64):
                if k + 1 < steps:
                    ring[(k + 1) % 2, t] = x[k + 1, t]
            for t in threads(64):
                out[t] += ring[k % 2, 63 - t]


@kernel(lambda: (data(128), np.zeros(2)), barriers=1)
def tree_reduction(x, out):
    """One barrier at the top of each level; thread 0 finishes with its own slot."""
    for b in blocks(2):
        part = shared(64)
        for t in threads(64):
            part[t] = x[b * 64 + t]
        for level in range(6):
            half = 32 >> level
            for t in threads(64):
                if t < half:
                    part[t] = part[t] + part[t + half]
        for t in threads(1):
            out[b] = part[0]


@kernel(lambda: (data(64), np.zeros(64)), barriers=2)
def doubling_scan(x, out):
    """In-place prefix sum; `held` stands in for a register that outlives a thread loop."""
    for b in blocks(1):
        run = shared(64)
        held = shared(64)
        for t in threads(64):
            run[t] = x[t]
        gap = 1
        while gap < 64:
            for t in threads(64):
                if t >= gap:
                    held[t] = run[t - gap]
            for t in threads(64):
                if t >= gap:
                    run[t] = run[t] + held[t]
            gap = gap * 2
        for t in threads(64):
            out[t] = run[t]


@kernel(lambda: (data(8, 12), data(12, 8), np.zeros((8, 8))), barriers=2)
def tiled_matmul(a, m, out):
    """One barrier after both loads, one before the next loads; `acc` is private."""
    for b in blocks(4):
        top = b // 2 * 4
        left = b % 2 * 4
        a_tile = shared((4, 4))
        m_tile = shared((4, 4))
        acc = private(16)
        for t in threads(16):
            acc[t] = 0.0
        for k in range(3):
            for t in threads(16):
                a_tile[t // 4, t % 4] = a[top + t // 4, k * 4 + t % 4]
            for t in threads(16):
                m_tile[t // 4, t % 4] = m[k * 4 + t // 4, left + t % 4]
            for t in threads(16):
                for j in range(4):
                    acc[t] += a_tile[t // 4, j] * m_tile[j, t % 4]
        for t in threads(16):
            out[top + t // 4, left + t % 4] = acc[t]


@kernel(lambda: (data(64) + 20.0, np.zeros(64)), barriers=2)
def while_on_shared_value(x, out):
    """Everyone reads slot 0 to decide on another round, and thread 0 then replaces it."""
    for b in blocks(1):
        level = shared(64)
        for t in threads(64):
            level[t] = x[t]
        again = True
        while again:
            for t in threads(64):
                level[t] = level[t] * 0.5
            again = level[0] > 1.0
        for t in threads(64):
            out[t] = level[t]


@kernel(lambda: (data(65),), races=True)
def shift_in_place(x):
    """The stores are all distinct, but thread t reads what thread t + 1 writes."""
    for b in blocks(1):
        for t in threads(64):
            x[t] = x[t + 1]


@kernel(lambda: (data(64), np.zeros(32)), races=True)
def two_writers_per_slot(x, out):
    """Threads 2i and 2i + 1 store different values in one element."""
    for b in blocks(1):
        for t in threads(64):
            row = t // 2
            out[row] = x[t]


@kernel(lambda: (data(64), np.arange(64) % 63, np.zeros(64)), races="data")
def scatter_with_one_duplicate(x, where, out):
    """Racy for these indices and safe for a permutation; the source alone cannot say."""
    for b in blocks(1):
        for t in threads(64):
            out[where[t]] = x[t]


@kernel(lambda: (data(64), np.zeros(512)), races=True)
def index_wraps_around(x, out):
    """8t is one-to-one on the integers, but in eight bits t and t + 32 collide."""
    for b in blocks(1):
        for t in threads(64):
            slot = np.uint8(t) << np.uint8(3)
            out[slot] = x[t]


@kernel(lambda: (data(64), np.zeros(128)), barriers=1)
def unwritten_slots_are_zero(x, out):
    """Each block writes different slots, and must not see what the other left."""
    for b in blocks(2):
        tile = shared(64)
        for t in threads(64):
            if t % 2 == b:
                tile[t] = x[t]
        for t in threads(64):
            out[b * 64 + t] = tile[63 - t]


@kernel(lambda: (data(7, 64), np.zeros(64), 7), barriers=0, flag_ids=4)
def producer_and_consumer(x, out, steps):
    """Two groups of warps pass a two-slot ring: a "full" and a "free" flag for each slot."""
    for b in blocks(1):
        ring = shared((2, 64))
        for k in range(steps):
            for t in threads(0, 64):
                ring[k % 2, t] = x[k, t]
            for t in threads(64, 128):
                out[t - 64] += ring[k % 2, 127 - t] ** 2


@kernel(lambda: (data(7, 64), np.zeros((2, 64)), 7, 1), barriers=0, flag_ids=4)
def exclusive_pipelines_share_flags(x, out, steps, split):
    """A block runs one pipeline or the other, by named guards, so both use the same ids."""
    for b in blocks(2):
        low = b < split
        high = b >= split
        first = shared((2, 64))
        second = shared((2, 64))
        if low:
            for k in range(steps):
                for t in threads(0, 64):
                    first[k % 2, t] = x[k, t]
                for t in threads(64, 128):
                    out[b, t - 64] += first[k % 2, 127 - t]
        if high:
            for k in range(steps):
                for t in threads(0, 64):
                    second[k % 2, t] = 2.0 * x[k, t]
                for t in threads(64, 128):
                    out[b, t - 64] += second[k % 2, (t + 1) % 64]
