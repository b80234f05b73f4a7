"""Checks in users' compiled code for what goes wrong when a variable is given a single type."""

import functools
import math
import operator
from collections.abc import Iterator

from llvmlite.ir import Value
from numba import types
from numba.core import cgutils, ir
from numba.core.errors import TypingError
from numba.core.lowering import Lower

from tdlab.jit.arithmetic import EXACT, INEXACT, OPERATIONS, Emitter
from tdlab.jit.stand_ins import STAND_INS, number_type

CHANGED = (
    "A number does not fit where it is stored, which began with whole numbers or truth values. "
    "Start with floats, such as 0.0, or pass compiled=False."
)
TRUTHS_ADDED = (
    "Two truth values from NumPy arrays are added, and NumPy's True + True is True. "
    "Count with int(a) + int(b), or write a or b."
)
ORIGINALS = {stand_in: operation for operation, stand_in in STAND_INS.items()}
ADDING: set[object] = {operator.add, operator.iadd}
GROWING = ADDING | {operator.sub, operator.isub, operator.mul, operator.imul}
GROWING |= {operator.pow, operator.ipow, pow}
KEEPING_WHOLE = GROWING | {operator.floordiv, operator.ifloordiv, operator.mod, operator.imod}
KEEPING_WHOLE |= {operator.neg, abs}
LEAVING_NUMPY = {int, float, *(each for each in OPERATIONS if each.__module__ == "math")}


def is_expression(value: ir.Inst, *kinds: str) -> bool:
    return isinstance(value, ir.Expr) and value.op in kinds


class GuardedLower(Lower):
    """Turns statements into machine code, as Numba does, and adds the checks."""

    def lower_inst(self, statement: ir.Stmt) -> None:
        if isinstance(statement, ir.SetAttr):
            self.check(statement.value, self.fndesc.calltypes[statement].args[1], CHANGED)
        elif isinstance(statement, (ir.SetItem, ir.StaticSetItem)):
            self.check_item(statement.value, self.typeof(statement.target.name))
        elif isinstance(statement, ir.Assign):
            self.check_assignment(statement.value, self.typeof(statement.target.name))
        super().lower_inst(statement)

    def lower_call(self, kind: types.Type, call: ir.Expr) -> Value:
        operation = self.operation(call)
        if operation is round and kind == types.float64 and self.is_numpy(call, set()):
            # NumPy's numbers round ties in another way than Python's, and Numba does as NumPy.
            called = self.fndesc.calltypes[call]
            return self.context.get_function(round, called)(self.builder, self.arguments(call))
        result = super().lower_call(kind, call)
        are_truths = all(self.number(arg) == types.boolean for arg in call.args)
        if operation is operator.invert and are_truths and not self.is_numpy(call, set()):
            raise TypingError("~True is -2 in Python. Write 'not' instead.", loc=call.loc)
        if operation in ADDING and are_truths and self.is_numpy(call, set()):
            self.out.fail_if(self.out.reaches(result, 2), TRUTHS_ADDED)
        if operation in GROWING and kind == types.float64 and self.may_be_whole(call, set()):
            self.check_exact(call, result)
        return result

    @property
    def out(self) -> Emitter:
        return Emitter(self.context, self.builder)

    def arguments(self, call: ir.Expr) -> list[Value]:
        kinds = self.fndesc.calltypes[call].args
        return [self._cast_var(arg, kind) for arg, kind in zip(call.args, kinds, strict=True)]

    def number(self, variable: ir.Var) -> types.Type | None:
        return number_type(self.typeof(variable.name))

    def operation(self, value: ir.Inst) -> object:
        """Return the operator or function of which `value` calls the stand-in, if it does."""
        called = self.typeof(value.func.name) if is_expression(value, "call") else None
        return ORIGINALS.get(called.typing_key) if isinstance(called, types.Function) else None

    def check_assignment(self, value: ir.Inst, kind: types.Type) -> None:
        if isinstance(value, ir.Var):
            self.check(value, kind, INEXACT)
        elif is_expression(value, "cast"):
            self.check(value.value, kind, INEXACT)
        elif is_expression(value, "build_list") and isinstance(kind, types.List):
            for item in value.items:
                self.check(item, kind.dtype, INEXACT)
        elif is_expression(value, "binop") and value.fn in (operator.is_, operator.is_not):
            kinds = {self.number(value.lhs), self.number(value.rhs)}
            if None not in kinds and kinds != {types.boolean}:
                raise TypingError("Numbers are compared with 'is'. Write ==.", loc=value.loc)

    def check_item(self, variable: ir.Var, container: types.Type) -> None:
        item = getattr(container, "stored", getattr(container, "dtype", None))
        if isinstance(container, types.List):
            self.check(variable, item, CHANGED)
        elif isinstance(item, types.Integer) and (kind := self.number(variable)):
            value = self.loadvar(variable.name)
            if kind == types.float64:  # NumPy too drops the fraction, but refuses the rest.
                value = self.out.call("llvm.trunc.f64", value)
            self.out.require_fit(value, kind, item, CHANGED)

    def check(self, variable: ir.Var, target: types.Type, message: str) -> None:
        """Fail unless the variable's value is the same in the target type."""

        def check_value(value: Value, source: types.Type, target: types.Type) -> None:
            target = getattr(target, "type", target)
            if isinstance(source, types.BaseTuple) and isinstance(target, types.BaseTuple):
                items = cgutils.unpack_tuple(self.builder, value)
                for each in zip(items, source, target, strict=True):
                    check_value(*each)
            elif number_type(source) and number_type(target):
                self.out.require_fit(value, number_type(source), number_type(target), message)

        if (source := self.typeof(variable.name)) != target:
            check_value(self.loadvar(variable.name), source, target)

    def check_exact(self, call: ir.Expr, result: Value) -> None:
        """Fail if floats have rounded what Python, given whole numbers, would keep exact."""
        out, builder, called = self.out, self.builder, self.fndesc.calltypes[call]
        with cgutils.if_unlikely(builder, out.reaches(result, EXACT)):
            signs = [builder.not_(out.reaches(result, math.inf))]
            for value, kind in zip(self.arguments(call), called.args, strict=True):
                x = self.context.cast(builder, value, kind, types.float64)
                signs.append(builder.fcmp_ordered("==", x, out.call("llvm.trunc.f64", x)))
                if isinstance(kind, types.Float):
                    signs.append(builder.not_(out.reaches(x, EXACT)))
            out.fail_if(functools.reduce(builder.and_, signs), INEXACT)

    def sources(self, variable: ir.Var, seen: set[str]) -> Iterator[object]:
        if variable.name not in seen:
            seen.add(variable.name)
            yield from self.func_ir._definitions.get(variable.name, ())

    def is_numpy(self, value: ir.Inst, seen: set[str]) -> bool:
        """Whether, within this function, a value is computed from an element of an array."""
        if isinstance(value, ir.Var):
            return any(self.is_numpy(each, seen) for each in self.sources(value, seen))
        if is_expression(value, "getitem", "static_getitem"):
            container = self.typeof(value.value.name)
            return isinstance(container, types.Array) or hasattr(container, "stored")
        operation = self.operation(value)
        is_kept = operation is not None and operation not in LEAVING_NUMPY
        return is_kept and any(self.is_numpy(arg, seen) for arg in value.args)

    def may_be_whole(self, value: ir.Inst, seen: set[str]) -> bool:
        """Whether Python may have an int here, because one branch of this function gives one."""
        if isinstance(value, ir.Var):
            if self.number(value) != types.float64:
                return isinstance(self.number(value), (types.Integer, types.Boolean))
            return any(self.may_be_whole(each, seen) for each in self.sources(value, seen))
        operation = self.operation(value)
        if operation in (max, min):
            return any(self.may_be_whole(arg, seen) for arg in value.args)
        is_kept = operation in KEEPING_WHOLE
        return is_kept and all(self.may_be_whole(arg, set(seen)) for arg in value.args)
