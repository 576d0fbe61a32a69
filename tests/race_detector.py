"""Interprets a lowered program, and fails if anything that may run at once shares an element."""

from collections import defaultdict
from unittest import mock

import numpy as np

from retrograd.ir import interpreter, ops
from retrograd.ir.verifier import verify

_KINDS = {ops.LOAD: "read", ops.STORE: "write", ops.ACCUMULATE: "write"}


class Detector(interpreter._Frame):
    """Watches the chunks of each launch, and the trips of each loop marked independent."""

    watched = None  # for each such op that is running: [its body, the trip, who touched what]
    widest = 0  # the most chunks in any launch

    def step(self, op, args):
        if op.code in _KINDS:
            self.record(op, args[0], args[1 if op.code is ops.LOAD else 2 :])
        if op.code is ops.LAUNCH:
            Detector.widest = max(Detector.widest, args[0])
        elif not (op.code is ops.FOR and op.attr.independent):
            return super().step(op, args)
        self.watched.append([op.regions[0], None, defaultdict(list)])
        try:
            return super().step(op, args)
        finally:
            self.watched.pop()

    def run(self, region, args=()):
        if self.watched and self.watched[-1][0] is region:
            self.watched[-1][1] = args[0]
        return super().run(region, args)

    def record(self, op, memory, indices):
        element = id(memory), *indices
        if isinstance(memory, np.ndarray):
            element = memory.ctypes.data + sum(map(np.multiply, indices, memory.strides))
        kind = "atomic" if getattr(op.attr, "atomic", False) else _KINDS[op.code]
        for _, trip, touched in self.watched:
            for other_trip, other_kind, other, _ in touched[element]:
                shared = kind == other_kind != "write"
                assert trip == other_trip or shared, f"{op} races with {other}"
            if not any(each[:2] == (trip, kind) for each in touched[element]):
                touched[element].append((trip, kind, op, memory))  # alive, so never reused


def run_watched(program, *args, threads=3):
    """The results, and the most chunks that any launch had."""
    verify(program)
    Detector.watched, Detector.widest = [], 0
    with mock.patch.object(interpreter, "_Frame", Detector):
        return interpreter.interpret(program, *args, threads=threads), Detector.widest
