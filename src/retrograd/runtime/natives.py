"""Links compiled code to SciPy's special functions, and to NumPy's FFTs, sorts and distributions.

Code names each by a symbol, so that it can go to disk. Loading it defines those symbols, as small
adapters around the addresses that the functions have in this process.
"""

import ctypes
import re
from functools import cache
from importlib import import_module, resources
from typing import Any

import numpy as np

from retrograd.ir import ops
from retrograd.ir.ops.special import TIE_TO_DRAW, UFUNC_LOOPS, UfuncLoop
from retrograd.runtime import hosting, loader
from retrograd.runtime.core import runtime

# fft.<name>.<types>(source, factor, target, extents, steps): the inner loop of one of NumPy's FFTs.
FFTS = {
    (name, real): ops.Routine(f"{ops.NATIVE}fft.{name}.{source}{real}{target}", "", (2,))
    for real, pair in ("fF", "dD")
    for name, source, target in (
        ("fft", pair, pair),
        ("ifft", pair, pair),
        ("irfft", pair, real),
        ("rfft_n_even", real, pair),
        ("rfft_n_odd", real, pair),
    )
}

# Each distribution's parameters and result, as NumPy's type codes. Those that begin with `own_`
# are in `native/random.ll`, and NumPy exports the rest.
DISTRIBUTIONS = {
    **dict.fromkeys(["standard_uniform", "standard_normal", "standard_exponential"], "->d"),
    **dict.fromkeys(["standard_uniform_f", "standard_normal_f", "standard_exponential_f"], "->f"),
    **dict.fromkeys(["own_polar", "own_box_muller", "own_exponential"], "->d"),
    **dict.fromkeys(["standard_gamma", "standard_t"], "d->d"),
    **dict.fromkeys(["beta", "laplace", "gumbel", "logistic"], "dd->d"),
    **dict.fromkeys(["poisson", "geometric"], "d->l"),
    **dict.fromkeys(["own_bounded", "own_masked", "interval"], "l->l"),
    "own_binomial": "dl->l",
    "own_word": "->l",
}
# random.<name>(state, target, count, *parameters): fill the target with draws.
DRAWS = {name: ops.Routine(f"{ops.NATIVE}random.{name}", "", (0, 1)) for name in DISTRIBUTIONS}

# sort.<type>(keys, count), in place; and argsort.<type>(keys, order, count), which rearranges the
# indices in `order`. Neither is stable.
SORTS = {
    (name, type): ops.Routine(f"{ops.NATIVE}{name}.{np.dtype(type).name}", "", (written,))
    for name, written in (("sort", 0), ("argsort", 1))
    for type in "?bhilqBHILQfd"
}
# In NumPy's C API: the function that gives a dtype's `PyArray_ArrFuncs`, and two places in those.
_GET_ARR_FUNCS, _QUICKSORTS = 365, {"sort": 33, "argsort": 36}

_SYMBOL = re.compile(rb"(?:scipy|numpy|%b)[\w.]+(?=\0)" % ops.NATIVE.encode())
_LLVM_TYPES = {"d": "double", "f": "float", "l": "i64"}


class _Ufunc(ctypes.Structure):
    """The start of `PyUFuncObject`, from NumPy's C API."""

    _fields_ = (
        ("header", ctypes.c_char * object.__basicsize__),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_uint64)),
        ("data", ctypes.POINTER(ctypes.c_uint64)),
    )


def libraries_for(image: bytes) -> list[loader.Library]:
    """What an object file needs. A package is imported only if the code calls it."""
    symbols = sorted({each.decode() for each in _SYMBOL.findall(image)})
    # An import must not wait for its own lock while holding the loader's.
    texts = [(symbol, text) for symbol in symbols if (text := _adapter(symbol))]
    with loader.LOCK:
        return [_library(*each) for each in texts]


@cache
def _library(symbol: str, text: str) -> loader.Library:
    module = loader.parse(text)
    library = loader.Library(loader.target_machine(2).emit_object(module), [symbol])
    loader.keep_forever(library)
    return library


@cache
def _adapter(symbol: str) -> str:
    """The LLVM text that defines a symbol, if it is one of these."""
    if symbol in UFUNC_LOOPS:
        return _special(symbol, UFUNC_LOOPS[symbol])
    if symbol == TIE_TO_DRAW.name:
        return f"define double @{symbol}(double %x, double %y) {{ ret double %x }}"
    match symbol.removeprefix(ops.NATIVE).split("."):
        case ["fft", name, types]:
            ufunc = getattr(import_module("numpy.fft._pocketfft_umath"), name)
            return _around_loop(
                f"void @{symbol}(ptr %p0, ptr %p1, ptr %p2, ptr %extents, ptr %steps)",
                ufunc,
                f"{types[:2]}->{types[2]}",
            )
        case ["random", name] if name in DISTRIBUTIONS:
            return _draw(symbol, name)
        case ["sort" | "argsort" as name, dtype]:
            return _sort(symbol, name, np.dtype(dtype))
        case ["python", name]:
            return hosting.adapter(symbol, name)
    return ""


def _pointer(address: int) -> str:
    return f"inttoptr (i64 {address} to ptr)"


def _around_loop(
    head: str, ufunc: Any, types: str, before: str = "", after: str = "ret void"
) -> str:
    """A function that runs a ufunc's loop on the operands `%p0`, `%p1` and so on."""
    fields, number = _Ufunc.from_address(id(ufunc)), ufunc.types.index(types)
    loop, data = fields.functions[number], fields.data[number] if fields.data else 0
    stores = "\n".join(
        f"%slot{k} = getelementptr ptr, ptr %operands, i64 {k}\nstore ptr %p{k}, ptr %slot{k}"
        for k in range(ufunc.nargs)
    )
    return f"""define {head} nounwind {{
        %operands = alloca ptr, i64 {ufunc.nargs}
        {before}
        {stores}
        call void {_pointer(loop)}(ptr %operands, ptr %extents, ptr %steps, ptr {_pointer(data)})
        {after}
    }}"""


def _special(symbol: str, loop: UfuncLoop) -> str:
    """The operands and the results lie in one row of words, where a complex number takes two."""
    codes = loop.inputs + loop.outputs
    starts = [len(codes[:k].replace("D", "dd")) for k in range(len(codes) + 1)]
    count = starts[len(loop.inputs)]
    lines = [
        f"%row = alloca i64, i64 {starts[-1]}",
        "%extents = alloca i64\nstore i64 1, ptr %extents",
        f"%steps = alloca i64, i64 {len(codes)}",
        f"store [{len(codes)} x i64] zeroinitializer, ptr %steps",
        *(f"%w{k} = getelementptr i64, ptr %row, i64 {k}" for k in range(starts[-1])),
        *(f"%p{k} = getelementptr i64, ptr %row, i64 {at}" for k, at in enumerate(starts)),
    ]
    for k, code in enumerate(loop.inputs.replace("D", "dd")):
        if code == "l":
            lines += [f"%n{k} = call i64 @llvm.fptosi.sat.i64.f64(double %x{k})"]
        lines += [f"store {f'i64 %n{k}' if code == 'l' else f'double %x{k}'}, ptr %w{k}"]
    head = f"double @{symbol}({', '.join(f'double %x{k}' for k in range(count))})"
    after = f"%result = load double, ptr %w{count + loop.output}\nret double %result"
    return _around_loop(head, loop.ufunc, loop.types, "\n".join(lines), after)


def _sort(symbol: str, name: str, dtype: np.dtype[Any]) -> str:
    table = ctypes.POINTER(ctypes.c_uint64)
    getter = ctypes.cast(runtime().word("rg_numpy").value, table)[_GET_ARR_FUNCS]
    function = ctypes.PYFUNCTYPE(table, ctypes.py_object)(getter)(dtype)[_QUICKSORTS[name]]
    params = f"ptr %keys, {'ptr %order, ' * (name == 'argsort')}i64 %count"
    return f"""define void @{symbol}({params}) nounwind {{
        call i32 {_pointer(function)}({params}, ptr null)
        ret void
    }}"""


def _draw(symbol: str, name: str) -> str:
    exported = ctypes.CDLL(import_module("numpy.random._generator").__file__)

    def address(function: str) -> str:
        return _pointer(ctypes.cast(exported[function], ctypes.c_void_p).value or 0)

    inputs, _, output = DISTRIBUTIONS[name].partition("->")
    element, callee = _LLVM_TYPES[output], name if name.startswith("own_") else f"random_{name}"
    parameters = "".join(f", {_LLVM_TYPES[code]} %x{k}" for k, code in enumerate(inputs))
    text = (resources.files(__package__) / "native" / "random.ll").read_text()
    text += f"""define void @{symbol}(ptr %state, ptr %target, i64 %count{parameters}) nounwind {{
      entry:
        %source = alloca %Source
        call void @open(ptr %source, ptr %state)
        br label %test
      test:
        %k = phi i64 [0, %entry], [%next, %draw]
        %more = icmp slt i64 %k, %count
        br i1 %more, label %draw, label %done
      draw:
        %value = call {element} @{callee}(ptr %source{parameters})
        %place = getelementptr {element}, ptr %target, i64 %k
        store {element} %value, ptr %place
        %next = add i64 %k, 1
        br label %test
      done:
        ret void
    }}"""
    return re.sub(r"@(random_\w+)", lambda found: address(found[1]), text)
