"""Gives every float an integer *tag*, which follows it wherever a tangent would."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from retrograd.analysis.activity import Activity
from retrograd.autodiff.shadows import Shadower
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Value
from retrograd.ir.types import Array, Record, Scalar, Type, holds_floats, is_float


def tag_type(type: Type) -> Type:
    """A tag is as wide as its float, so that the tags of arrays can overlap as the arrays do."""
    match type:
        case Scalar(kind="f"):
            return Scalar("i", type.bits, type.lanes)
        case Array():
            return replace(type, element=tag_type(type.element))
        case Record():
            return Record(tuple(map(tag_type, type.fields)))
    return type


def are_floats(value: Value) -> bool:
    """Whether it is a float, or an array of them."""
    return is_float(value.type.element if isinstance(value.type, Array) else value.type)


class Tagger(Shadower):
    """The entry takes a tag after its own parameters for each that holds floats, and then the
    `common` ones. It likewise gives one after its results. A subclass says what ops do to tags."""

    def __init__(self, program: Program, activity: Activity) -> None:
        super().__init__(program, activity, 1)

    def tagged(self) -> Program:
        results = list(filter(self.has_shadow, self.program.main.yields))
        return self.run((), lambda: map(self.shadow, results)).program

    def has_shadow(self, value: Value) -> bool:
        return holds_floats(value.type)

    def type_of(self, value: Value) -> Type:
        return tag_type(value.type)

    def rewrite(self, op: Op) -> Sequence[Value] | None:
        if op.code.elementwise:
            self.bind(op.results, self.copy(op))
            self.elementwise(op)
        elif op.code is ops.ACCUMULATE and is_float(op.args[1].type):
            self.accumulate(op)
        elif op.code.is_call and op.code is not ops.CALL:
            self.black_box(op)
        else:
            return super().rewrite(op)
        return None

    def elementwise(self, op: Op) -> None:
        """Tag the result of an op that has just been copied."""
        raise NotImplementedError

    def accumulate(self, op: Op) -> None:
        raise NotImplementedError

    def black_box(self, op: Op) -> None:
        """Copy a call whose code has no tags, and tag what it makes."""
        raise NotImplementedError

    def fold_elements(
        self,
        values: Sequence[Value],
        state: Sequence[Value],
        step: Callable[..., Sequence[Value]],
    ) -> Sequence[Value]:
        """`step(element, tag, *state)` for each float in these numbers and arrays."""
        b = self.b

        def nest(value: Value, at: tuple[Value, ...], state: Sequence[Value]) -> Sequence[Value]:
            own, shape = self[value], b.shape(self[value])
            if len(at) == len(shape):
                return step(b.element(own, at), b.element(self.shadow(value), at), *state)
            return b.for_loop(shape[len(at)], state, lambda k, *now: nest(value, (*at, k), now))

        for value in filter(are_floats, values):
            state = nest(value, (), state)
        return state

    def tag_outputs(self, op: Op, tag_of: Callable[[Value], Value]) -> None:
        """Copy a black box, and tag each float that it gives or writes."""
        b = self.b
        self.bind(op.results, self.copy(op))
        for value in filter(are_floats, (*op.results, *op.outputs)):
            own, type = self[value], self.type_of(value)
            if not isinstance(type, Array):
                self.set_shadows([value], [tag_of(own)])
                continue
            if value in op.results:
                self.set_shadows([value], [b.alloc(type.element, b.shape(own))])
            self._fill(self.shadow(value), own, tag_of)

    def _fill(self, tags: Value, array: Value, tag_of: Callable[[Value], Value]) -> None:
        b, type = self.b, ops.array_type(tags).element
        b.for_each(
            b.shape(array), lambda at: b.store(tags, b.coerce(tag_of(b.load(array, at)), type), at)
        )
