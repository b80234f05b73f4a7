"""The few operations that Python cannot spell at machine speed.

Each is a plain function, which defines its meaning and serves the uncompiled mode, and a
generator of the same operation as LLVM instructions.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, imputils
from numba.core.base import BaseContext
from numba.core.types import boolean, float64, int64
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global
from numba.extending import lower_builtin, overload

from tdlab.jit.arithmetic import DOUBLE, INT
from tdlab.jit.lowering import Values, element, slot, tagged
from tdlab.jit.parts import Callback, Part
from tdlab.util.types import Array

Value = TypeVar("Value")

WORD = 2**64 - 1
STRIDE, SALT = 0x2D358DCCAA6C78A5, 0x8BB84B93962EACC9
LANE = ir.IntType(32)


class Call(NamedTuple):
    """Where a primitive's instructions go, and the types with which it was called."""

    context: BaseContext
    builder: ir.IRBuilder
    signature: Signature


def _instructions_for(
    function: Callable[..., object], typed: Signature | Callable[..., Signature]
) -> Callable[[Callable[..., ir.Value]], None]:
    """Register a generator. `typed` is the signature, or finds it from the arguments' types."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, args: Sequence[types.Type], kws: object) -> Signature:
            return typed if isinstance(typed, Signature) else typed(*map(types.unliteral, args))

    def register(generate: Callable[..., ir.Value]) -> None:
        @lower_builtin(function, types.VarArg(types.Any))
        def lower(
            context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values
        ) -> ir.Value:
            return generate(Call(context, builder, called), *args)

    infer_global(function, types.Function(Template))
    function.intrinsic = function  # type: ignore[attr-defined]
    return register


def stride(counter: int) -> int:
    """Return the next position on a cycle through all signed 64-bit integers."""
    return _signed(int(counter) + STRIDE)


@_instructions_for(stride, int64(int64))
def _stride(call: Call, counter: ir.Value) -> ir.Value:
    return call.builder.add(counter, INT(STRIDE))


def scramble(counter: int) -> int:
    """Return 64 random-looking bits: Wang Yi's wyrand generator at position `counter`."""
    state = int(counter) + STRIDE & WORD
    product = state * (state ^ SALT)
    return _signed(product ^ product >> 64)


@_instructions_for(scramble, int64(int64))
def _scramble(call: Call, counter: ir.Value) -> ir.Value:
    builder, wide = call.builder, ir.IntType(128)
    state = builder.add(counter, INT(STRIDE))
    salted = builder.xor(state, INT(SALT))
    product = builder.mul(builder.zext(state, wide), builder.zext(salted, wide))
    return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), INT)


def _signed(bits: int) -> int:
    return (bits + 2**63 & WORD) - 2**63


def bit_length(value: int) -> int:
    return int(value).bit_length()


@_instructions_for(bit_length, int64(int64))
def _bit_length(call: Call, value: ir.Value) -> ir.Value:
    return call.builder.sub(INT(64), call.builder.ctlz(value, cgutils.false_bit))


def either(condition: bool, if_true: Value, if_false: Value) -> Value:
    """Choose without a branch, for conditions that the processor cannot predict."""
    return if_true if condition else if_false


@_instructions_for(either, lambda _, kind, __: kind(boolean, kind, kind))
def _either(call: Call, *args: ir.Value) -> ir.Value:
    chosen = call.builder.select(*args)
    chosen.set_metadata("unpredictable", call.builder.module.add_metadata([]))
    return chosen


def rarely(condition: bool) -> bool:
    """Keep the code for this case off the straight path."""
    return condition


@_instructions_for(rarely, boolean(boolean))
def _rarely(call: Call, condition: ir.Value) -> ir.Value:
    function_type = ir.FunctionType(condition.type, [condition.type] * 2)
    expect = call.builder.module.declare_intrinsic("llvm.expect.i1", fnty=function_type)
    return call.builder.call(expect, [condition, cgutils.false_bit])


def multiply_add(a: float, b: float, c: float) -> float:
    """One instruction, which rounds once and not twice. Whole numbers give Python the same bits."""
    if not math.isfinite(a * b + c):
        return a * b + c
    (p, q), (r, s), (t, u) = (float(x).as_integer_ratio() for x in (a, b, c))
    return (p * r * u + t * q * s) / (q * s * u)


@_instructions_for(multiply_add, float64(float64, float64, float64))
def _multiply_add(call: Call, *args: ir.Value) -> ir.Value:
    return call.builder.fma(*args)


def clamped(position: float, last: float) -> int:
    """Round down to an index from 0 to `last`. NaN gives 0, and so never a bad index."""
    return int(min(position, last)) if position > 0 else 0


@_instructions_for(clamped, int64(float64, float64))
def _clamped(call: Call, position: ir.Value, last: ir.Value) -> ir.Value:
    builder = call.builder
    position = builder.select(builder.fcmp_ordered(">", position, DOUBLE(0)), position, DOUBLE(0))
    position = builder.select(builder.fcmp_ordered("<", position, last), position, last)
    return builder.fptosi(position, INT)


def write_and_rank(table: Array, s: int, a: int, value: float, allowed: int) -> tuple[float, int]:
    """Set table[s, a]. Return the row's best value and, as bits, the actions that have it.

    Only actions whose bit is set in `allowed` count. Rows are 2, 4 or 8 long, and are handled
    whole in vector registers.
    """
    table[s, a] = value
    offered = {1 << b: entry for b, entry in enumerate(table[s].tolist()) if allowed >> b & 1}
    top = max(offered.values())
    return top, sum(bit for bit, entry in offered.items() if entry == top)


RANKED = types.Tuple((float64, int64))


@_instructions_for(write_and_rank, lambda table, *_: RANKED(table, int64, int64, float64, int64))
def _write_and_rank(
    call: Call, buffer: ir.Value, s: ir.Value, a: ir.Value, value: ir.Value, allowed: ir.Value
) -> ir.Value:
    builder, table = call.builder, call.signature.args[0]
    width = table.row
    row_type, bits = ir.VectorType(DOUBLE, width), ir.IntType(width)

    def lanes(bit_set: ir.Value) -> ir.Value:
        return builder.bitcast(builder.trunc(bit_set, bits), ir.VectorType(ir.IntType(1), width))

    def shuffled(vector: ir.Value, order: list[int]) -> ir.Value:
        return builder.shuffle_vector(vector, vector, ir.VectorType(LANE, width)(order))

    first = element(call.context, builder, table, buffer, [s, INT(0)])
    address = builder.bitcast(first, row_type.as_pointer())
    row = tagged(builder, builder.load(address, align=8), "float64 data")
    repeated = shuffled(builder.insert_element(row_type(ir.Undefined), value, LANE(0)), [0] * width)
    row = builder.select(lanes(builder.shl(INT(1), a)), repeated, row)
    # Given the same address, LLVM would write one lane by a masked store, which stalls reads.
    opaque = ir.InlineAsm(ir.FunctionType(address.type, [address.type]), "", "=r,0")
    alias = builder.call(opaque, [address], attrs=("readnone", "nounwind"))
    tagged(builder, builder.store(row, alias, align=8), "float64 data")
    top = row = builder.select(lanes(allowed), row, row_type([-np.inf] * width))
    for level in range((width - 1).bit_length()):
        other = shuffled(top, [lane ^ 1 << level for lane in range(width)])
        top = builder.select(builder.fcmp_ordered(">", top, other), top, other)
    ties = builder.zext(builder.bitcast(builder.fcmp_ordered("==", row, top), bits), INT)
    return call.context.make_tuple(builder, RANKED, [builder.extract_element(top, LANE(0)), ties])


def prefetch(table: Array, row: int) -> None:
    """Start to bring a row of a table into the processor's cache."""


@_instructions_for(prefetch, lambda table, _: types.none(table, int64))
def _prefetch(call: Call, buffer: ir.Value, row: ir.Value) -> None:
    builder, kind = call.builder, ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[LANE] * 3])
    table = call.signature.args[0]
    first = element(call.context, builder, table, buffer, [row, INT(0)][: table.ndim])
    function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
    # For reading, into every level of the cache, as data.
    builder.call(function, [builder.bitcast(first, cgutils.voidptr_t), LANE(0), LANE(3), LANE(1)])


def present(value: Value) -> Value:
    """Tell the compiler that a value is not None."""
    return value


def _not_optional(kind: types.Type) -> Signature:
    kind = kind.type if isinstance(kind, types.Optional) else kind
    return kind(kind)


@_instructions_for(present, _not_optional)
def _present(call: Call, value: ir.Value) -> ir.Value:
    return imputils.impl_ret_borrowed(call.context, call.builder, call.signature.args[0], value)


def indexable(numbers: object) -> Array:
    """Return a sequence of numbers. Compiled, a tuple is indexed slowly, or not at all if its
    types differ. So it becomes an array, which lasts until the calling function returns.
    """
    return numbers  # type: ignore[return-value]


def _of_one_type(kind: types.Type) -> Signature:
    if not isinstance(kind, types.BaseTuple):
        return kind(kind)
    is_whole = all(isinstance(item, (types.Integer, types.Boolean)) for item in kind)
    return types.Array(int64 if is_whole else float64, 1, "C")(kind)


@_instructions_for(indexable, _of_one_type)
def _indexable(call: Call, numbers: ir.Value) -> ir.Value:
    context, builder, (source,), target = *call[:2], call.signature.args, call.signature.return_type
    if source == target:
        return imputils.impl_ret_borrowed(context, builder, source, numbers)
    items = zip(cgutils.unpack_tuple(builder, numbers), source, strict=True)
    cells = cgutils.alloca_once(builder, context.get_data_type(target.dtype), len(source))
    for i, (item, kind) in enumerate(items):
        builder.store(context.cast(builder, item, kind, target.dtype), builder.gep(cells, [INT(i)]))
    array = context.make_array(target)(context, builder)
    context.populate_array(
        array, data=cells, shape=[INT(len(source))], strides=[INT(8)], itemsize=INT(8), meminfo=None
    )
    return array._getvalue()


def assign(part: Part, index: int, value: float) -> None:
    """Set the `index`-th of the class's `_settings`, even if it is locked."""
    vars(part)[list(part._settings)[index]] = float(value)  # type: ignore[attr-defined]


@_instructions_for(assign, lambda part, *_: types.none(part, int64, float64))
def _assign(call: Call, frame: ir.Value, index: ir.Value, value: ir.Value) -> None:
    builder, part = call.builder, call.signature.args[0]
    for position, name in enumerate(part.cls._settings):
        field, _, offset = part.fields.get(name, (None, None, None))
        if field and field.kind == "float":
            with builder.if_then(builder.icmp_signed("==", index, INT(position))):
                tagged(builder, builder.store(value, slot(builder, frame, offset, DOUBLE)), name)


def call_python(callback: Callback, argument: int) -> None:
    callback.function(int(argument))


@_instructions_for(call_python, types.none(int64, int64))
def _call_python(call: Call, address: ir.Value, argument: ir.Value) -> None:
    builder, python = call.builder, call.context.get_python_api(call.builder)
    gil = python.gil_ensure()
    boxed = python.long_from_longlong(argument)
    result = python.call_function_objargs(builder.inttoptr(address, python.pyobj), [boxed])
    python.decref(boxed)
    python.decref(result)
    python.gil_release(gil)
    # The exception stays set, so it reaches the caller with its own traceback.
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
        call.context.call_conv.return_exc(builder)


def length(options: int | Sequence[object]) -> int:
    """A whole number stands for `range` of it, as in NumPy's `choice`."""
    return int(options) if isinstance(options, (int, np.integer)) else len(options)


def item(options: int | Sequence[Value], i: int) -> int | Value:
    return i if isinstance(options, (int, np.integer)) else options[i]


@overload(length, strict=False)
def _length(options: types.Type) -> Callable[..., object]:
    if isinstance(options, types.Integer):
        return lambda options: options
    return lambda options: len(options)


@overload(item, strict=False)
def _item(options: types.Type, i: types.Type) -> Callable[..., object]:
    if isinstance(options, types.Integer):
        return lambda options, i: i
    return lambda options, i: options[i]


length.intrinsic, item.intrinsic = length, item  # type: ignore[attr-defined]
