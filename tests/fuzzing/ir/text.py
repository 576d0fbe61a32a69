"""The IR's text form: what is printed reads back, and damaged text parses or is a SyntaxError."""

import random
import re
from contextlib import suppress

from fuzzing.samples import Inputs, Unfit
from fuzzing.transforms import loaded
from fuzzing.writers import jumps, kernels, loops
from retrograd.autodiff.nested import Step
from retrograd.compiler.passes import BEFORE_RACE_CHECK
from retrograd.compiler.pipeline import Pipeline
from retrograd.frontend import translate
from retrograd.ir import ops
from retrograd.ir.parser import parse_program
from retrograd.ir.printer import format_program
from retrograd.ir.verifier import InvalidProgram, verify
from retrograd.trees.flatten import flatten

MUTANTS = 150
LINES_OF_A_MUTANT = 12
ODD_TOKENS = [
    *'{}()[]<>,;:=@?%"\\-.\0é',
    *("->", "%0", "%99999", "yield", "function", "entry", "overlaps", "exports", "class", "opaque"),
    *("f64", "f64x0", "f32x99999999999", "i8x3", "bool", "u64", "null", "true", "NaN", "-Infinity"),
    *("1e999", "-1", "0", "1.5", "1.2.3", "9" * 30, "9" * 5000, '""', '"\\x"', '"\\ud800"', "٣"),
    *('class("builtins", "len")', 'class("nowhere", "X")', 'class("builtins", "")', "<>", "()"),
    *(name for name in dir(ops) if name[0].isupper()),
    *(each * 3000 for each in ("(", "{", "<{", "if(true:bool) {", '"\\', "[?]")),
]


def valid_program(text):
    try:
        verify(program := parse_program(text))
    except (SyntaxError, InvalidProgram) as error:
        raise Unfit from error
    return program


def read_back(program):
    text = format_program(program)
    parsed = parse_program(text)
    verify(parsed)
    assert format_program(parsed) == text, "it prints differently"
    assert [(op.code, op.attr, op.at) for op in parsed.walk()] == [
        (op.code, op.attr, op.at) for op in program.walk()
    ], "its ops differ"
    assert (parsed.overlaps, parsed.exports) == (program.overlaps, program.exports)
    return parsed


def draw(seed):
    return random.Random(seed).choice([jumps, kernels, loops]).draw(seed)


def judge(sample):
    """The program as translated, and as the back end gets it or one of its derivatives."""
    rng, pipeline = random.Random(sample.seed), Pipeline()
    with loaded(sample) as (module, _):
        try:
            kinds = flatten(module.arguments(Inputs(sample.seed, 0))).kinds
            first = translate(module.program, kinds).program
        except Exception as error:  # the other families judge the front end
            raise Unfit from error
        steps = [Step(rng.random() < 0.7, sample.wrt, (0,), rng.choice([1, 4]))]
        checked = pipeline.run(BEFORE_RACE_CHECK, first)
        device = sample.options.get("device", "cpu")
        last, _ = pipeline.schedule(checked, steps if sample.check != "jit" else [], device)
    for program in (first, last):
        read_back(program)
        lines = format_program(program).splitlines()
        for _ in range(MUTANTS):
            check_damaged(_damaged(_excerpt(lines, rng), rng))


def check_damaged(text):
    """What parses can also be printed, and read again."""
    try:
        printed = None
        with suppress(SyntaxError):
            printed = format_program(parse_program(text))
        if printed and "%?" not in printed:  # a value that is used outside its region
            assert format_program(parse_program(printed)) == printed, "it prints differently"
    except Exception as error:
        error.add_note(f"The damaged text: {text!r:.2000}")
        raise


def _excerpt(lines, rng):
    """A short function of some of the ops. All their operands are its one parameter."""
    start = rng.randrange(len(lines))
    chosen = [line for line in lines[start:] if line.startswith(" ") and "yield" not in line]
    chosen = [line for line in chosen[:LINES_OF_A_MUTANT] if not line.lstrip().startswith("}")]
    body = "\n".join(line + " }" * line.endswith(("{", "->")) for line in chosen)
    body = re.sub(r"%\d+(?![\d:])", "%0", body)
    return f"entry f\noverlaps ((0, 1))\nfunction f {{ %0:i64 ->\n{body}\nyield(%0) }}"


def _damaged(text, rng):
    tokens = re.findall(r'"[^"]*"|[\w.%]+|\s+|.', text)
    for _ in range(rng.choice([1, 1, 2, 4])):
        at = rng.randrange(len(tokens) + 1)
        width = rng.choice([0, 1, 1, 1, 1, 3, 3, len(tokens)])
        tokens[at : at + width] = [rng.choice(rng.choice([[""], tokens, ODD_TOKENS, ODD_TOKENS]))]
    return "".join(tokens)
