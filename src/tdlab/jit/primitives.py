"""The few operations that Python cannot spell at machine speed.

Each is a plain function, which defines its meaning and serves the uncompiled mode, and a
generator of the same operation as LLVM instructions.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Signature
from numba.extending import intrinsic, overload

from tdlab.jit.compiler import Function
from tdlab.jit.lowering import INT, Definition, Values, element, slot, tagged
from tdlab.jit.parts import Callback, Part
from tdlab.util.types import Array

Value = TypeVar("Value")

WORD = 2**64 - 1
STRIDE, SALT = 0x2D358DCCAA6C78A5, 0x8BB84B93962EACC9
DOUBLE, LANE = ir.DoubleType(), ir.IntType(32)


def _compiles_to(definition: Callable[..., Definition]) -> Callable[[Function], Function]:
    def attach(function: Function) -> Function:
        function.intrinsic = intrinsic(definition)  # type: ignore[attr-defined]
        return function

    return attach


def _stride(_: object, counter: types.Type) -> Definition:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values
    ) -> ir.Value:
        return builder.add(args[0], INT(STRIDE))

    return types.int64(types.int64), generate


@_compiles_to(_stride)
def stride(counter: int) -> int:
    """Return the next position on a cycle through all signed 64-bit integers."""
    return _signed(int(counter) + STRIDE)


def _scramble(_: object, counter: types.Type) -> Definition:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values
    ) -> ir.Value:
        wide = ir.IntType(128)
        state = builder.add(args[0], INT(STRIDE))
        salted = builder.xor(state, INT(SALT))
        product = builder.mul(builder.zext(state, wide), builder.zext(salted, wide))
        return builder.trunc(builder.xor(product, builder.lshr(product, wide(64))), INT)

    return types.int64(types.int64), generate


@_compiles_to(_scramble)
def scramble(counter: int) -> int:
    """Return 64 random-looking bits: Wang Yi's wyrand generator at position `counter`."""
    state = int(counter) + STRIDE & WORD
    product = state * (state ^ SALT)
    return _signed(product ^ product >> 64)


def _signed(bits: int) -> int:
    return (bits + 2**63 & WORD) - 2**63


def _bit_length(_: object, value: types.Type) -> Definition:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values
    ) -> ir.Value:
        return builder.sub(INT(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.int64), generate


@_compiles_to(_bit_length)
def bit_length(value: int) -> int:
    return int(value).bit_length()


def _either(
    _: object, condition: types.Type, if_true: types.Type, if_false: types.Type
) -> Definition:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values
    ) -> ir.Value:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    kind = types.unliteral(if_true)
    return kind(types.boolean, kind, kind), generate


@_compiles_to(_either)
def either(condition: bool, if_true: Value, if_false: Value) -> Value:
    """Choose without a branch, for conditions that the processor cannot predict."""
    return if_true if condition else if_false


def _rarely(_: object, condition: types.Type) -> Definition:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values
    ) -> ir.Value:
        function_type = ir.FunctionType(args[0].type, [args[0].type] * 2)
        expect = builder.module.declare_intrinsic("llvm.expect.i1", fnty=function_type)
        return builder.call(expect, [args[0], cgutils.false_bit])

    return types.boolean(types.boolean), generate


@_compiles_to(_rarely)
def rarely(condition: bool) -> bool:
    """Keep the code for this case off the straight path."""
    return condition


def _multiply_add(_: object, a: types.Type, b: types.Type, c: types.Type) -> Definition:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values
    ) -> ir.Value:
        function_type = ir.FunctionType(DOUBLE, [DOUBLE] * 3)
        fused = builder.module.declare_intrinsic("llvm.fma", [DOUBLE], function_type)
        return builder.call(fused, args)

    return types.float64(*[types.float64] * 3), generate


@_compiles_to(_multiply_add)
def multiply_add(a: float, b: float, c: float) -> float:
    """One instruction, which rounds once and not twice. Whole numbers give Python the same bits."""
    if not math.isfinite(a * b + c):
        return a * b + c
    (p, q), (r, s), (t, u) = (float(x).as_integer_ratio() for x in (a, b, c))
    return (p * r * u + t * q * s) / (q * s * u)


def _clamped(_: object, position: types.Type, last: types.Type) -> Definition:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values
    ) -> ir.Value:
        position, last = args
        position = builder.select(
            builder.fcmp_ordered(">", position, DOUBLE(0)), position, DOUBLE(0)
        )
        position = builder.select(builder.fcmp_ordered("<", position, last), position, last)
        return builder.fptosi(position, INT)

    return types.int64(types.float64, types.float64), generate


@_compiles_to(_clamped)
def clamped(position: float, last: float) -> int:
    """Round down to an index from 0 to `last`. NaN gives 0, and so never a bad index."""
    return int(min(position, last)) if position > 0 else 0


def _write_and_rank(
    _: object,
    table: types.Type,
    s: types.Type,
    a: types.Type,
    value: types.Type,
    allowed: types.Type,
) -> Definition:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values
    ) -> ir.Value:
        buffer, s, a, value, allowed = args
        width = table.row
        row_type, bits = ir.VectorType(DOUBLE, width), ir.IntType(width)

        def lanes(bit_set: ir.Value) -> ir.Value:
            return builder.bitcast(
                builder.trunc(bit_set, bits), ir.VectorType(ir.IntType(1), width)
            )

        def shuffled(vector: ir.Value, order: list[int]) -> ir.Value:
            return builder.shuffle_vector(vector, vector, ir.VectorType(LANE, width)(order))

        first = element(context, builder, table, buffer, [s, INT(0)])
        address = builder.bitcast(first, row_type.as_pointer())
        row = tagged(builder, builder.load(address, align=8), "float64 data")
        repeated = shuffled(
            builder.insert_element(row_type(ir.Undefined), value, LANE(0)), [0] * width
        )
        row = builder.select(lanes(builder.shl(INT(1), a)), repeated, row)
        # Given the same address, LLVM would write one lane by a masked store, which stalls reads.
        opaque = ir.InlineAsm(ir.FunctionType(address.type, [address.type]), "", "=r,0")
        tagged(
            builder, builder.store(row, builder.call(opaque, [address]), align=8), "float64 data"
        )
        top = row = builder.select(lanes(allowed), row, row_type([-np.inf] * width))
        for level in range((width - 1).bit_length()):
            other = shuffled(top, [lane ^ 1 << level for lane in range(width)])
            top = builder.select(builder.fcmp_ordered(">", top, other), top, other)
        ties = builder.zext(builder.bitcast(builder.fcmp_ordered("==", row, top), bits), INT)
        result = [builder.extract_element(top, LANE(0)), ties]
        return context.make_tuple(builder, called.return_type, result)

    returned = types.Tuple((types.float64, types.int64))
    return returned(table, types.int64, types.int64, types.float64, types.int64), generate


@_compiles_to(_write_and_rank)
def write_and_rank(table: Array, s: int, a: int, value: float, allowed: int) -> tuple[float, int]:
    """Set table[s, a]. Return the row's best value and, as bits, the actions that have it.

    Only actions whose bit is set in `allowed` count. Rows are 2, 4 or 8 long, and are handled
    whole in vector registers.
    """
    table[s, a] = value
    offered = {1 << b: entry for b, entry in enumerate(table[s].tolist()) if allowed >> b & 1}
    top = max(offered.values())
    return top, sum(bit for bit, entry in offered.items() if entry == top)


def _present(_: object, value: types.Type) -> Definition:
    kind = value.type if isinstance(value, types.Optional) else value
    return kind(kind), lambda context, builder, called, args: args[0]


@_compiles_to(_present)
def present(value: Value) -> Value:
    """Tell the compiler that a value is not None."""
    return value


def length(options: int | Sequence[object]) -> int:
    """A whole number stands for `range` of it, as in NumPy's `choice`."""
    return int(options) if isinstance(options, (int, np.integer)) else len(options)


def item(options: int | Sequence[Value], i: int) -> int | Value:
    return i if isinstance(options, (int, np.integer)) else options[i]


@overload(length, strict=False)
def _length(options: types.Type) -> Callable[..., object]:
    return (
        (lambda options: options)
        if isinstance(options, types.Integer)
        else lambda options: len(options)
    )


@overload(item, strict=False)
def _item(options: types.Type, i: types.Type) -> Callable[..., object]:
    return (
        (lambda options, i: i)
        if isinstance(options, types.Integer)
        else lambda options, i: options[i]
    )


length.intrinsic, item.intrinsic = length, item  # type: ignore[attr-defined]


def _assign(_: object, part: types.Type, index: types.Type, value: types.Type) -> Definition:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values
    ) -> ir.Value:
        frame, wanted, value = args
        for position, name in enumerate(part.cls._settings):
            field, _, offset = part.fields.get(name, (None, None, None))
            if field and field.kind == "float":
                with builder.if_then(builder.icmp_signed("==", wanted, INT(position))):
                    address = slot(builder, frame, offset, DOUBLE)
                    tagged(builder, builder.store(value, address), name)
        return context.get_dummy_value()

    return types.none(part, types.int64, types.float64), generate


@_compiles_to(_assign)
def assign(part: Part, index: int, value: float) -> None:
    """Set the `index`-th of the class's `_settings`, even if it is locked."""
    vars(part)[list(part._settings)[index]] = float(value)  # type: ignore[attr-defined]


def _call_python(_: object, callback: types.Type, argument: types.Type) -> Definition:
    def generate(
        context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values
    ) -> ir.Value:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        boxed = python.long_from_longlong(args[1])
        result = python.call_function_objargs(builder.inttoptr(args[0], python.pyobj), [boxed])
        python.decref(boxed)
        python.decref(result)
        python.gil_release(gil)
        # The exception stays set, so it reaches the caller with its own traceback.
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, result)):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.none(types.int64, types.int64), generate


@_compiles_to(_call_python)
def call_python(callback: Callback, argument: int) -> None:
    callback.function(int(argument))
