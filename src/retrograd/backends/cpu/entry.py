"""Writes the `METH_FASTCALL` function through which Python calls an exported function."""

from retrograd.backends.llvm import memory
from retrograd.backends.llvm.arithmetic import convert
from retrograd.backends.llvm.frame import CONTEXT
from retrograd.backends.llvm.function import call_function
from retrograd.backends.llvm.layout import Lowered, Ref, assemble, parts, register_type, size_of
from retrograd.backends.llvm.text import NULL, ONE, ZERO, Code, Reg, i64
from retrograd.backends.llvm.unit import Unit
from retrograd.ir.types import F64, I64, Array, Layout, Scalar, Type
from retrograd.runtime.context import CONTEXT_BYTES, WORD, ArrayField

_SELF, _ARGUMENTS, _COUNT = Reg("ptr", "%self"), Reg("ptr", "%arguments"), Reg("i64", "%count")
_U64, _C_INT = Scalar("u", 64), Scalar("i", 32)
_MOST_LINES_OPTIMISED = 300  # beyond it, Python's own work on the arguments is all that counts

# By kind: the C type that Python's API converts through, and its functions in and out.
_NUMBERS = {
    "f": (F64, "PyFloat_AsDouble", "PyFloat_FromDouble"),
    "i": (I64, "PyLong_AsLongLong", "PyLong_FromLongLong"),
    "u": (_U64, "PyLong_AsUnsignedLongLongMask", "PyLong_FromUnsignedLongLong"),
}


def entry_symbol(unit: Unit, name: str) -> str:
    return f"{unit.symbols[name]}.entry"


def write_entry(unit: Unit, name: str) -> None:
    """Write it after the function itself, when all of the program's warnings are known."""
    code, body = Code(unit.module), unit.program.functions[name]
    code.prologue.append(f"{CONTEXT.name} = alloca [{CONTEXT_BYTES} x i8], align {WORD}")
    _refuse_unless(code, code.compare("eq", _COUNT, i64(len(body.params))))
    args = []
    for index, param in enumerate(body.params):
        argument = code.load_word("ptr", _ARGUMENTS, index)
        args += parts(_unbox(code, argument, param.type), param.type)
    with code.rarely_unless(code.compare("eq", _external(code, "ptr", "PyErr_Occurred"), NULL)):
        code.do("ret ptr null")

    table_size = WORD * unit.reports.warning_words
    table = code.reserve(table_size)
    code.clear(table, table_size)

    def report(results: Reg) -> None:
        delivered = _external(code, "ptr", "rg_report", _SELF, CONTEXT, i64(table_size), results)
        code.do(f"ret {delivered}")

    state = _external(code, "ptr", "rg_enter", CONTEXT, table)
    failed, *flat = call_function(unit, code, name, args)
    _external(code, "void", "rg_leave", state)
    with code.rarely_unless(code.compare("eq", failed, Reg("i1", "false"))):
        report(NULL)

    remaining = iter(flat)
    boxed = [_box(code, assemble(code, v.type, remaining), v.type) for v in body.yields]
    results = _external(code, "ptr", "rg_box_results", code.words(boxed), i64(len(boxed)))
    warned = ZERO
    for flag in unit.reports.warning_flags:
        warned = code.add(warned, code.load_word("i64", table, flag))
    with code.rarely_unless(code.compare("eq", warned, ZERO)):
        report(results)
    code.do(f"ret {results}")
    attributes = "nounwind" + " noinline optnone" * (len(code.lines) > _MOST_LINES_OPTIMISED)
    code.define(f"ptr @{entry_symbol(unit, name)}({_SELF}, {_ARGUMENTS}, {_COUNT}) {attributes}")


def _external(code: Code, result: str, name: str, *args: Reg) -> Reg:
    return code.call(result, name, *args, declare="nounwind")


def _refuse_unless(code: Code, ok: Reg) -> None:
    with code.rarely_unless(ok):
        _external(code, "i32", "PyErr_BadArgument")
        code.do("ret ptr null")


def _numbers_in(type: Array) -> Scalar:
    if not isinstance(type.element, Scalar):
        raise TypeError(f"{type} can only pass to or from Python inside a record")
    return type.element


def _unbox(code: Code, argument: Reg, type: Type) -> Lowered:
    if isinstance(type, Array):
        return _unbox_array(code, argument, type)
    if not isinstance(type, Scalar):
        return Ref(_external(code, "ptr", "rg_unbox_handle", argument))
    if type.lanes > 1:
        one = type.with_lanes(1)
        array = _unbox_array(code, argument, lanes := Array(one, (type.lanes,), Layout.STRIDED))
        places = (memory.place_of(code, array, lanes, [i64(k)], "") for k in range(type.lanes))
        return code.join([parts(memory.load(code, place), one)[0] for place in places])
    if type.kind == "b":
        return convert(code, _external(code, "i32", "PyObject_IsTrue", argument), _C_INT, type)
    wide, unbox, _ = _NUMBERS[type.kind]
    return convert(code, _external(code, register_type(wide), unbox, argument), wide, type)


def _unbox_array(code: Code, array: Reg, type: Array) -> Ref:
    """See Note [Owners]."""
    element = _numbers_in(type)
    data, *tables = (code.load_word("ptr", code.offset(array, at)) for at in ArrayField)
    extents, steps = ([code.load_word("i64", each, k) for k in range(type.rank)] for each in tables)
    size = i64(size_of(element))
    if element.lanes > 1:  # being aligned does not make such an array's strides whole elements
        for extent, step in zip(extents, steps, strict=True):
            whole = code.compare("eq", code.binary("srem", step, size), ZERO)
            _refuse_unless(code, code.binary("or", whole, code.compare("sle", extent, ONE)))
    strides = tuple(code.binary("sdiv", step, size) for step in steps)
    return Ref(code.offset(array, 1), data, tuple(extents), strides)


def _box(code: Code, value: Lowered, type: Type) -> Reg:
    """A new Python object, or null. It takes over the value's reference."""
    if isinstance(value, Ref):
        if isinstance(type, Array):
            return _box_array(code, value, _numbers_in(type))
        return _external(code, "ptr", "rg_box_handle", value.owner, _ARGUMENTS, _COUNT)
    assert isinstance(type, Scalar)
    if type.lanes > 1:
        return _box_lanes(code, value, type)
    if type.kind == "b":
        return _external(code, "ptr", "PyBool_FromLong", convert(code, value, type, I64))
    wide, _, box = _NUMBERS[type.kind]
    return _external(code, "ptr", box, convert(code, value, type, wide))


def _box_array(code: Code, array: Ref, element: Scalar) -> Reg:
    extents = [*array.extents]
    strides = [code.mul(stride, i64(size_of(element))) for stride in array.strides]
    if element.lanes > 1:
        extents.append(i64(element.lanes))
        strides.append(i64(element.bits // 8))
    shape = Reg("i32", str(len(extents))), code.words(extents), code.words(strides)
    dtype = Reg("i32", str(element.dtype.num))
    return _external(code, "ptr", "rg_box_array", array.owner, array.data, dtype, *shape)


def _box_lanes(code: Code, value: Reg, type: Scalar) -> Reg:
    data = code.reserve(size_of(type))
    memory.store(code, memory.Address(type, data, data), value)
    dtype = Reg("i32", str(type.dtype.num))
    return _external(code, "ptr", "rg_box_copy", data, dtype, i64(type.lanes), i64(size_of(type)))
