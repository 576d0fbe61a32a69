"""Writes whole-array NumPy. Each piece is run as it is written, and kept only if NumPy takes it."""

import random
import re
from dataclasses import replace

import numpy as np

from fuzzing.oracles import strictly
from fuzzing.samples import DERIVATIVES, Inputs, Sample
from fuzzing.writers.contexts import sometimes_within
from fuzzing.writers.grammar import Grammar, parse

# `@a` is any array, and `@A` one that is a view of a variable. The rest fit the last of those:
# `@b` broadcasts with it, `@fitting` can be assigned to it, `@same` is it again, and `@axis`,
# `@subscript`, `@fancy` and `@mask` are valid for it.
RULES = parse("""
view:
    @a[@subscript] | @a[@subscript] | @a[@subscript] | @a.T | np.flip(@a, @axis)
    | np.swapaxes(@a, 0, @axis) | np.moveaxis(@a, @axis, 0) | np.expand_dims(@a, @axis) | spoil(@a)
expression:
    $view | $elementwise | $elementwise | $reduction | $arrangement | $selection | $product | $scan
elementwise:
    (@a $operator @b) | (@a $operator @b) | (@a * $constant) | np.$unary(@a) | np.$binary(@a, @b)
    | (-@a) | (@a ** 2) | (@a / (2 + @b ** 2)) | np.where(@a > 0.2137, @b, @b)
    | np.clip(@a, -0.41, 0.53) | (@a > @b + 0.0137) | @a.astype(np.$dtype) | (@a // $constant)
    | (@a % $constant) | (@a & @b) | (~@a) | np.sqrt(@a ** 2 + 1) | np.nan_to_num(@a)
    | (@a * 5).astype(np.int64) | np.polyval(@a, @b) | np.round(@a, 1) | np.sinc(@a)
    | np.$comparison(@a, @b) | ((abs(@a) + 1) ** @b) | np.fmod(@a, 0.37) | np.isclose(@a, @b, 0.3)
    | np.clip(@a, @b, 0.5) | np.$integral(@a, @b) | np.modf(3 * @a)[0] | np.isin(@a, w)
    | np.arctan2(@a, @b + 0.0137)
comparison:
    less | greater_equal | not_equal
integral:
    gcd | lcm | floor_divide | remainder | bitwise_xor | left_shift | right_shift
operator:
    + | - | *
constant:
    2 | 0.7 | -3 | s | (k + 1)
dtype:
    float64 | float32 | int64 | int32 | bool_
unary:
    sin | cos | tanh | abs | exp | square | arctan | floor | sign | isnan | negative | logical_not
binary:
    maximum | minimum | hypot | logaddexp | add | multiply | fmax | copysign | logical_or
reduction:
    np.$reducer(@a) | np.$reducer(@a, axis=@axis) | np.$reducer(@a, axis=@axis, keepdims=True)
    | @a.$method(@axis) | np.$reducer(@a, axis=(0, -1)) | np.max(@a, axis=@axis, initial=0.3)
    | np.linalg.norm(@a + 2, axis=@axis) | np.$ufunc.reduce(@a, @axis)
    | np.average(@a, weights=np.exp(@same)) | np.trapezoid(@a, axis=@axis)
    | np.var(@a, axis=@axis, ddof=1) | (@a - np.$reducer(@same, axis=@axis, keepdims=True))
    | np.$binary.reduce(@a, @axis) | np.$integral.reduce(@a, @axis) | @a.sum(@axis, np.$dtype)
    | np.linalg.norm(@a + 2, $order, @axis) | np.histogram(@a, 3, (-1.1, 1.3), weights=@same)[0]
order:
    1 | 2 | 3 | np.inf | -np.inf
reducer:
    sum | sum | mean | max | min | prod | var | std | ptp | argmax | argmin | any | all
    | count_nonzero | median | nansum | nanmax | nanmean
method:
    sum | mean | max | min | cumsum | argmax
ufunc:
    add | multiply | maximum | minimum | subtract
scan:
    np.cumsum(@a, axis=@axis) | np.cumprod(@a, axis=@axis) | np.cumsum(@a) | np.diff(@a, axis=@axis)
    | np.$ufunc.accumulate(@a, @axis) | np.sort(@a, axis=@axis) | np.gradient(@a, axis=@axis)
    | np.convolve(@a, @a, '$mode') | np.correlate(@a, @a, '$mode')
    | np.argsort(@a, axis=@axis, kind='stable') | np.interp(@a, np.linspace(-1, 1, len(@a)), @same)
    | np.searchsorted(np.sort(@a), @a)
    | np.$binary.accumulate(@a, @axis) | np.diff(@a, 2, @axis)
mode:
    full | same | valid
arrangement:
    @a.copy() | @a.flatten() | @a.copy().reshape($shape) | np.concatenate((@a, @b), axis=@axis)
    | np.stack((@a, @b), axis=@axis) | np.$stack((@a, @b)) | np.roll(@a, $shift, @axis)
    | np.roll(@a, $shift) | np.tile(@a, 2) | np.repeat(@a, k + 1, @axis)
    | np.pad(@a, (1, k), '$padding') | np.triu(@a, $shift) | np.tril(@a)
    | np.diag(@a, $shift).copy() | np.append(@a, @b) | np.full_like(@a, @b) | np.zeros_like(@a)
    | np.array([@a, @b]) | (np.broadcast_to(@a, (2, *@same.shape)) + 0) | np.arange(len(@a))
    | np.linspace(s, 1, len(@a)) | (@a.ravel() * 2) | np.sin(@a.reshape($shape))
    | np.meshgrid(@a, @a)[k % 2] | np.tile(@a, (k + 1, 2)) | np.repeat(@a, w % 3, @axis)
    | (np.diagonal(@a, $shift, -1, 0) * 1) | np.squeeze(@a[:1] * 1, 0) | np.atleast_2d(@a)
shape:
    -1 | -1, 1 | 2, -1 | -1, 3 | 1, -1 | -1, 2, 2
stack:
    hstack | vstack | column_stack
shift:
    1 | -2 | k
padding:
    constant | edge | wrap | reflect
selection:
    @a[@fancy] | @a[@fancy] | @a[@mask > 0.2137] | np.take(@a, w % 2, axis=@axis)
    | np.flatnonzero(@a > 0.2137) | np.bincount(w % 3, @a) | np.unique(@a)
    | np.argwhere(@a > 0.2137)
product:
    (@a @ @a) | (@a @ @same.T) | np.dot(@a, @a) | np.outer(@a, @a) | np.inner(@a, @b)
    | np.vdot(@a, @b) | np.trace(@a) | np.cross(@a, @b) | np.kron(@a, @a) | np.$ufunc.outer(@a, @a)
    | np.linalg.$factorisation(@a @ @same.T + 3 * np.eye(len(@same)))
    | np.linalg.solve(np.sin(@a) + 9 * np.eye(len(@same)), @b) | np.cov(@a)
    | np.linalg.slogdet(np.sin(@a) + 9 * np.eye(len(@same)))[1] | np.corrcoef(@a)
    | abs(np.linalg.eigh(np.nan_to_num(@a, posinf=2, neginf=2) + $generic)[1])
    | abs(np.linalg.svd(@a + $generic, False)[0])
generic:
    np.sin(s * np.arange(@same.size) ** 2).reshape(@same.shape)
factorisation:
    inv | det | cholesky | eigvalsh | svdvals
write:
    @A[@subscript] $assignment @fitting | @A[@subscript] $assignment @fitting
    | @A[@fancy] $assignment @fitting | @A[...] $assignment @fitting
    | @A[@mask > 0.2137] $assignment $constant | np.$ufunc(@A, @b, out=@same) | np.sin(@a, out=@A)
    | np.add(@A, @b, out=@same, where=@b > 0.2137) | np.$ufunc.at(@A, w % 2, $constant)
    | np.add.at(@A, w % 2, @a) | @A.fill(s) | @A.sort() | np.fill_diagonal(@A, s)
    | np.fill_diagonal(@A, @a) | np.fill_diagonal(@A, @same.T) | np.sum(@a, axis=@axis, out=@A)
assignment:
    = | = | += | -= | *=
control:
    for t in range(k + 1): | for t in range(2): | if k > 0: | if s > 0.5:
slice:
    : | : | : | 1: | :-1 | ::-1 | ::2 | k: | :k + 1 | 1:-1 | -2: | :0:-1 | k:k + 1 | t: | 9:1:-2 | 0
    | -1 | k | t | :3 | None, :
picker:
    w % 2 | w % 2 | w[:2] % 2 - 1 | [0, -1] | : | 0 | (w % 2)[:, None] | ::-1
""")
LAYOUTS = ["{}"] * 5 + ["np.asfortranarray({})", "{}[::-1]", "np.repeat({}, 2, -1)[..., ::2]"]


def draw(seed):
    rng = random.Random(seed)
    sample = Sample(seed, "", calls=3, single=rng.random() < 0.2).varied(jit=17, **DERIVATIVES)
    writer = _Writer(rng, seed, sample.check != "jit", sample.single)
    for _ in range(1 if sample.costly else rng.choice([1, 1, 2, 2, 3])):
        writer.add_statement()
    return sometimes_within(replace(sample, source=writer.finish(), wrt=writer.wrt))


class _Writer:
    def __init__(self, rng, seed, smooth, single):
        self.rng, self.seed, self.smooth, self.single = rng, seed, smooth, single
        self.grammar, self.lines, self.made = Grammar(rng, RULES), ["t = 0"], []
        self.wrt = tuple(k for k in (0, 1, 4) if rng.random() < 0.7) or (0,)
        extents = rng.choices([1, 2, 3, 3, 4, 5, 6, 7, 9, 19] + [0] * (not smooth), k=2)
        n, m = (f"{each} + draw.int(0, 4)" if each > 4 else each for each in extents)
        shapes = ["n", "m", "n, m", "n, m", "m, n", "n, n", "1, m", "n, 1", "m, n, m", "n, 2, m"]
        a, b, c, d = (self.argument(rng.choice(shapes), k > 1 or not smooth) for k in range(4))
        d = rng.choice([d, d, d, "c[::-1]", "c.T", "c[1:]"])
        self.header = (
            "import numpy as np\n"
            "def spoil(x):\n    x[0] = x[-1] * x[0]\n    return x\n"
            "def arguments(draw):\n"
            f"    n, m = {n}, {m}\n"
            f"    a = {a}\n    b = {b}\n    c = {c}\n    d = {d}\n"
            "    return a, b, c, d, draw.float(), draw.int(0, 2), draw.ints(-3, 9, n)\n"
            "def program(a, b, c, d, s, k, w):\n"
        )
        self.names = self.run(self.lines)

    def argument(self, extents, any_type):
        kinds = [f"draw.floats({extents})"] * 4
        kinds += [f"draw.floats({extents}).astype(np.float32)"] * 4 * self.single
        if any_type:
            dtype = self.rng.choice(["int64", "int32", "uint8", "int8", "bool_"])
            kinds += [f"draw.ints(-4, 5, {extents}).astype(np.{dtype})"] * 2
        if not self.smooth:
            kinds += [f"draw.among([np.nan, np.inf, 0.0, -1.5, 2.0, 0.25], {extents})"]
        return self.rng.choice(LAYOUTS).format(self.rng.choice(kinds))

    def source(self, lines):
        return self.header + "".join(f"    {line}\n" for line in lines)

    def run(self, lines):
        """The variables after these lines. Trying an expression on them spoils nothing."""
        module = Sample(self.seed, self.source([*lines, "return locals()"])).load()
        with strictly():
            return {
                "np": np,
                "spoil": np.asanyarray,
                **module.program(*module.arguments(Inputs(self.seed, 0))),
            }

    def value(self, text):
        """None unless it is an array or a scalar of a fit type and size."""
        try:
            with strictly():
                value = eval(text, self.names)
        except Exception:
            return None
        if not isinstance(value, np.ndarray | np.generic) or value.size > 3000:
            return None
        if value.dtype.kind == "f" and value.itemsize < (4 if self.single else 8):
            return None
        return None if self.smooth and not np.all(np.abs(value) < 50) else value

    def variable(self):
        return self.rng.choice(["a", "a", "b", "b", "c", "d", *self.made, *self.made])

    def expression(self, depth, rule="$expression", fits=lambda value: True):
        for _ in range(12):
            deeper = depth > 0 and self.rng.random() < 0.85
            text = self.fill(rule, depth - 1) if deeper else self.variable()
            if (value := self.value(text)) is not None and fits(value):
                return text
        return "s"

    def fill(self, rule, depth):
        last = "a"

        def hole(match):
            nonlocal last
            shape = np.shape(self.value(last))
            match match[1]:
                case "a":
                    return (last := self.expression(self.rng.randint(0, depth), fits=np.ndim))
                case "A":
                    return (last := self.expression(self.rng.randint(0, 1), "$view", np.ndim))
                case "b":
                    return self.expression(depth, fits=lambda value: _broadcast(value, shape))
                case "fitting":
                    return self.expression(2, fits=lambda value: _broadcast(value, shape) == shape)
                case "mask":
                    found = self.expression(depth, fits=lambda x: x.shape == shape[: x.ndim or 1])
                    return last if found == "s" else found
                case "axis":
                    return str(self.rng.randrange(-len(shape), len(shape)) if shape else 0)
                case "subscript" | "fancy":
                    subscript = self.subscript(len(shape), match[1] == "fancy")
                    last = f"{last}[{subscript}]"
                    return subscript
            return last

        return re.sub(r"@(\w+)", hole, self.grammar.expand(rule, 0))

    def subscript(self, rank, fancy):
        parts = ["$picker" if fancy else "$slice"] * self.rng.randint(1, max(rank, 1))
        return self.grammar.expand(", ".join(["..."] * (self.rng.random() < 0.2) + parts), 0)

    def statement(self, nested):
        """Its line, and any name that it makes."""
        sort, name = self.rng.random(), self.variable()
        if sort < 0.45:
            return self.fill("$write", 1), None
        if nested or sort < 0.55:
            old = self.names[name]

            def alike(new):
                return (type(new), new.dtype, new.ndim) == (type(old), old.dtype, old.ndim)

            text = self.expression(2, fits=alike)
            return (
                f"{name} {self.rng.choice(['=', '=', '+='])} {text}" if text != "s" else "?",
                None,
            )
        name = f"v{len(self.made)}"
        text = self.expression(self.rng.randint(1, 3))
        return f"{name} = {text}" if text != "s" else "?", name

    def add_statement(self):
        for _ in range(20):
            if self.rng.random() < 0.25:
                body = [self.statement(nested=True)[0] for _ in range(self.rng.randint(1, 2))]
                lines, name = (
                    [self.grammar.expand("$control", 0), *(f"    {x}" for x in body)],
                    None,
                )
            else:
                line, name = self.statement(nested=False)
                lines = [line]
            try:
                self.names = self.run(self.lines + lines)
            except Exception:
                continue
            self.lines += lines
            self.made += [name] if name else []
            return

    def finish(self):
        last = self.expression(
            1 if self.smooth else 2, fits=lambda value: value.ndim and value.dtype.kind == "f"
        )
        if not self.smooth:
            return self.source([*self.lines, f"return {', '.join([last, *self.made])}"])
        terms = [f"total += np.sum(np.sin(1.0 * {name}))" for name in ("out", *self.made)]
        ending = [f"out = {'a' if last == 's' else last}", "total = s", *terms, "return total, out"]
        return self.source(self.lines + ending)


def _broadcast(value, shape):
    try:
        return np.broadcast_shapes(value.shape, shape)
    except ValueError:
        return None
