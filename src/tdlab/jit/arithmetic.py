"""Python's arithmetic as machine instructions: each operation gives Python's result or an error.

The processor's answer is taken where it is sure to be Python's. In the rare other cases the
compiled code asks Python itself, which then also raises its own errors.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext

from tdlab.errors import CompileError

Operation: TypeAlias = Callable[..., object]

INT, DOUBLE = ir.IntType(64), ir.DoubleType()
# Floats hold every whole number below this.
EXACT = 2**53
REMEDY = "Write it with floats, as in 2.0 ** n or float(x), or pass compiled=False."
OVERFLOW = f"A whole number grew beyond 64 bits, which compiled code cannot hold. {REMEDY}"
INEXACT = f"A whole number above 2 ** 53 is mixed with floats, which cannot hold it. {REMEDY}"


class Emitter:
    """Writes operations on int64 and float64 values into the function that is being built."""

    def __init__(self, context: BaseContext, builder: ir.IRBuilder) -> None:
        self.context, self.builder = context, builder

    def compute(self, operation: Operation, values: Sequence[ir.Value], kind: ir.Type) -> ir.Value:
        """Apply one of `OPERATIONS`. The result is of type `kind`, or a truth value."""
        self.operation, self.values, self.kind = operation, values, kind
        return OPERATIONS[operation](self, *values)

    def fail_if(self, condition: ir.Value, message: str) -> None:
        with cgutils.if_unlikely(self.builder, condition):
            self.context.call_conv.return_user_exc(self.builder, CompileError, (message,))

    def require_fit(
        self, value: ir.Value, source: types.Type, target: types.Type, message: str
    ) -> None:
        """Fail unless a number is still the same number after conversion to another type."""
        if source == target:
            return
        builder, cast = self.builder, functools.partial(self.context.cast, self.builder)
        if isinstance(source, types.Float) and isinstance(target, types.Integer):
            self.fail_if(self.reaches(cast(value, source, types.float64), 2.0**63), message)
        if isinstance(source, types.Integer) and isinstance(target, types.Float):
            self.fail_if(self.reaches(cast(value, source, types.float64), EXACT), message)
        converted = cast(value, source, target)
        back = cast(converted, target, source)
        if isinstance(source, types.Float):
            return self.fail_if(builder.fcmp_ordered("!=", back, value), message)
        self.fail_if(builder.icmp_signed("!=", back, value), message)
        if getattr(source, "signed", False) != getattr(target, "signed", False):
            signed = value if getattr(source, "signed", False) else converted
            if not isinstance(target, types.Float):
                self.fail_if(cgutils.is_neg_int(builder, signed), message)

    def real(self, value: ir.Value) -> ir.Value:
        return self.builder.sitofp(value, DOUBLE) if value.type == INT else value

    def reaches(self, value: ir.Value, limit: float) -> ir.Value:
        """Whether a value is NaN, or at least `limit` in size."""
        size = self.call("llvm.fabs.f64", self.real(value))
        return self.builder.fcmp_unordered(">=", size, DOUBLE(limit))

    def call(self, name: str, *values: ir.Value) -> ir.Value:
        """Call a function of floats from LLVM or the C library."""
        kind = ir.FunctionType(DOUBLE, [DOUBLE] * len(values))
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        if name == "pow":  # LLVM would put products and roots in its place, which round otherwise.
            function.attributes.add("nobuiltin")
        return self.builder.call(function, values)

    def native(self, *values: ir.Value) -> ir.Value:
        """Numba's own version of the operation, on floats if any value is one."""
        kind = types.int64
        if any(value.type == DOUBLE for value in values):
            kind, values = types.float64, tuple(map(self.real, values))
        typing = self.context.typing_context
        function = typing.resolve_value_type(self.operation)
        called = function.get_call_type(typing, (kind,) * len(values), {})
        return self.context.get_function(function, called)(self.builder, values)

    def unless(self, doubtful: ir.Value, result: ir.Value) -> ir.Value:
        """Return `result`, or Python's answer where it is doubtful."""
        chosen = cgutils.alloca_once_value(self.builder, result)
        with cgutils.if_unlikely(self.builder, doubtful):
            self.builder.store(self.in_python(), chosen)
        return self.builder.load(chosen)

    def in_python(self, *_: ir.Value) -> ir.Value:
        builder, python = self.builder, self.context.get_python_api(self.builder)
        question = functools.partial(_answer, self.operation, self.kind == DOUBLE)
        box = {INT: python.long_from_longlong, DOUBLE: python.float_from_double}
        gil = python.gil_ensure()
        function = python.unserialize(python.serialize_object(question))
        boxed = [box[value.type](value) for value in self.values]
        answer = python.call_function_objargs(function, boxed)
        for each in (function, *boxed):
            python.decref(each)
        with cgutils.if_unlikely(builder, cgutils.is_null(builder, answer)):
            python.gil_release(gil)
            self.context.call_conv.return_exc(builder)
        unbox = python.float_as_double if self.kind == DOUBLE else python.long_as_longlong
        result = unbox(answer)
        python.decref(answer)
        python.gil_release(gil)
        return builder.trunc(result, self.kind) if self.kind not in (INT, DOUBLE) else result


def _answer(operation: Operation, is_real: bool, *values: float) -> object:
    """Compute in Python, and refuse a result that the compiled code has no place for."""
    grows = operation in (operator.pow, operator.lshift) and all(type(x) is int for x in values)
    if grows and values[1] > 64 and abs(values[0]) > (operation is operator.pow):
        raise CompileError(OVERFLOW)  # Python might need hours.
    result = operation(*values)
    if isinstance(result, int):
        if -(2**63) <= result < 2**63 and not (is_real and abs(result) >= EXACT):
            return result
        raise CompileError(OVERFLOW)
    if isinstance(result, float) and is_real:
        return result
    raise CompileError(
        f"{operation.__name__}{values} is {result}, which compiled code cannot hold "
        f"in a {'float' if is_real else 'whole number'}. {REMEDY}"
    )


def _checked(instruction: str) -> Callable[..., ir.Value]:
    def emit(out: Emitter, a: ir.Value, b: ir.Value) -> ir.Value:
        if out.kind == DOUBLE:
            return getattr(out.builder, f"f{instruction}")(out.real(a), out.real(b))
        result = getattr(out.builder, f"s{instruction}_with_overflow")(a, b)
        out.fail_if(out.builder.extract_value(result, 1), OVERFLOW)
        return out.builder.extract_value(result, 0)

    return emit


def _signed(out: Emitter, a: ir.Value, *others: ir.Value) -> ir.Value:
    """Negation, abs and // can overflow only at the least int64."""
    if out.kind == INT:
        out.fail_if(out.builder.icmp_signed("==", a, INT(-(2**63))), OVERFLOW)
    return out.native(a, *others)


def _divide(out: Emitter, a: ir.Value, b: ir.Value) -> ir.Value:
    quotient = out.native(a, b)
    if DOUBLE in (a.type, b.type):
        return quotient
    return out.unless(out.builder.or_(out.reaches(a, EXACT), out.reaches(b, EXACT)), quotient)


def _compare(out: Emitter, a: ir.Value, b: ir.Value) -> ir.Value:
    if a.type == b.type:
        return out.native(a, b)
    return out.unless(out.reaches(a if a.type == INT else b, EXACT), out.native(a, b))


def _shift(out: Emitter, a: ir.Value, count: ir.Value) -> ir.Value:
    builder = out.builder
    within = builder.and_(count, INT(63))
    result, doubtful = out.native(a, within), builder.icmp_signed("!=", within, count)
    if out.operation is operator.lshift:
        doubtful = builder.or_(doubtful, builder.icmp_signed("!=", builder.ashr(result, within), a))
    return out.unless(doubtful, result)


def _power(out: Emitter, base: ir.Value, exponent: ir.Value) -> ir.Value:
    builder, x, y = out.builder, out.real(base), out.real(exponent)
    # Squares are common. Unless one is near a tie between two floats, pow rounds it as * does.
    square = builder.fmul(x, x)
    error = out.call("llvm.fma.f64", x, x, builder.fneg(square))
    nudged = builder.fadd(square, builder.fmul(error, DOUBLE(1.1)))
    is_clear = builder.and_(
        builder.fcmp_ordered("==", nudged, square), out.reaches(square, 2.0**-900)
    )
    power = cgutils.alloca_once_value(builder, square)
    with cgutils.ifnot(builder, builder.and_(builder.fcmp_ordered("==", y, DOUBLE(2)), is_clear)):
        builder.store(out.call("pow", x, y), power)
    result = builder.load(power)
    if DOUBLE in (base.type, exponent.type):
        return out.unless(out.reaches(result, math.inf), result)
    doubtful = builder.or_(out.reaches(result, EXACT), out.reaches(exponent, EXACT))
    if out.kind == DOUBLE:
        return out.unless(doubtful, result)
    doubtful = builder.or_(doubtful, cgutils.is_neg_int(builder, exponent))
    return out.unless(doubtful, builder.fptosi(result, INT))


def reciprocal_power(base: float, exponent: float) -> float:
    """Stands for ** with a minus sign before the exponent, whose result is held as a float."""
    return _answer(operator.pow, True, base, exponent) * 1.0  # type: ignore[operator]


def _extreme(beats: str) -> Callable[..., ir.Value]:
    def emit(out: Emitter, *values: ir.Value) -> ir.Value:
        compare = out.builder.icmp_signed
        if out.kind == DOUBLE:
            for whole in (value for value in values if value.type == INT):
                out.fail_if(out.reaches(whole, EXACT), INEXACT)
            compare, values = out.builder.fcmp_ordered, tuple(map(out.real, values))
        best = values[0]
        for value in values[1:]:  # In this order, so that NaN is treated as Python treats it.
            best = out.builder.select(compare(beats, value, best), value, best)
        return best

    return emit


def _to_whole(rounding: str) -> Callable[..., ir.Value]:
    def emit(out: Emitter, x: ir.Value) -> ir.Value:
        if x.type == INT:
            return x
        result = out.builder.fptosi(out.call(f"llvm.{rounding}.f64", x), INT)
        return out.unless(out.reaches(x, 2.0**63), result)

    return emit


def _round(out: Emitter, x: ir.Value, digits: ir.Value | None = None) -> ir.Value:
    if digits is None:
        return _to_whole("rint")(out, x)
    builder = out.builder
    if x.type == INT:
        return out.unless(cgutils.is_neg_int(builder, digits), x)
    # Python rounds the exact decimal. Scaling agrees, but for ties and inexact powers of ten.
    scale = out.call("llvm.pow.f64", DOUBLE(10), out.real(digits))
    scaled = builder.fmul(x, scale)
    nearest = out.call("llvm.rint.f64", scaled)
    is_tie = out.reaches(builder.fsub(scaled, nearest), 0.5)
    is_far = builder.or_(builder.icmp_unsigned(">", digits, INT(22)), out.reaches(scaled, 2**51))
    return out.unless(builder.or_(is_tie, is_far), builder.fdiv(nearest, scale))


def _c_library(out: Emitter, *values: ir.Value) -> ir.Value:
    """Python's domain and range errors are among the results that are not finite."""
    result = out.native(*map(out.real, values))
    return out.unless(out.reaches(result, math.inf), result)


def _log(out: Emitter, *values: ir.Value) -> ir.Value:
    logs = [out.call("llvm.log.f64", out.real(value)) for value in values]
    result = functools.reduce(out.builder.fdiv, logs)
    doubts = [out.reaches(each, math.inf) for each in (result, *logs[1:])]
    return out.unless(functools.reduce(out.builder.or_, doubts), result)


def _named(module: object, names: str, emit: Callable[..., ir.Value]) -> dict[Operation, Operation]:
    return {getattr(module, name): emit for name in names.split()}


COMPARISONS = _named(operator, "eq ne lt le gt ge", _compare)
OPERATIONS: dict[Operation, Callable[..., ir.Value]] = {
    operator.add: _checked("add"),
    operator.sub: _checked("sub"),
    operator.mul: _checked("mul"),
    operator.truediv: _divide,
    operator.pow: _power,
    reciprocal_power: _power,
    **_named(operator, "neg floordiv", _signed),
    **_named(operator, "pos invert mod and_ or_ xor", Emitter.native),
    **_named(operator, "lshift rshift", _shift),
    **COMPARISONS,
    abs: _signed,
    max: _extreme(">"),
    min: _extreme("<"),
    round: _round,
    float: Emitter.real,
    int: _to_whole("trunc"),
    math.trunc: _to_whole("trunc"),
    math.floor: _to_whole("floor"),
    math.ceil: _to_whole("ceil"),
    math.log: _log,
    math.pow: lambda out, *values: _power(out, *map(out.real, values)),
    **_named(math, "sqrt exp exp2 expm1 log2 log10 log1p erf erfc", _c_library),
    **_named(math, "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh", _c_library),
    # Python has its own algorithms for these.
    **_named(math, "hypot gamma lgamma ldexp fmod factorial comb isqrt", Emitter.in_python),
}
