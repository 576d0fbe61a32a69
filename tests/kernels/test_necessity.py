"""Whatever the compiler places is needed: without it, the simulator reports a fault."""

import pytest
from block_kernels import CASES

import retrograd as rg
from retrograd.backends.cuda import compile_for_device, simulated_gpu
from retrograd.backends.cuda.simulator.barriers import SynchronisationError
from retrograd.ir import ops
from retrograd.ir.parser import parse_program
from retrograd.ir.rewriter import Rewriter


def without(program, unwanted):
    class Pruner(Rewriter):
        def rewrite(self, op):
            return () if unwanted(op) else self.copy(op)

    return program.map(Pruner().function)


def run(program, case):
    compile_for_device(program, simulated_gpu()).functions[program.entry](*case.args())


@pytest.mark.heavy(keep=13)
@pytest.mark.parametrize("name", [n for n, case in CASES.items() if case.barriers or case.flag_ids])
def test_removing_any_one_barrier_or_flag_is_caught(name):
    case = CASES[name]
    program = parse_program(rg.explain(case.f, *case.args(), device="cuda-sim").ir)
    run(program, case)
    placed = [op for op in program.walk() if isinstance(op.attr, ops.Conflict | ops.Flag)]
    assert len(placed) >= case.barriers + case.flag_ids
    for op in placed:
        with pytest.raises((rg.RaceError, SynchronisationError)):
            run(without(program, lambda other, op=op: other is op), case)


@pytest.mark.parametrize("kind", ["read after write", "write after read"])
def test_removing_both_ends_of_a_flag_is_caught(kind):
    case = CASES["producer_and_consumer"]
    program = parse_program(rg.explain(case.f, *case.args(), device="cuda-sim").ir)

    def is_flag(op):
        return op.code in (ops.FLAG_SET, ops.FLAG_WAIT) and op.attr.conflict.kind == kind

    with pytest.raises((rg.RaceError, SynchronisationError)):
        run(without(program, is_flag), case)
