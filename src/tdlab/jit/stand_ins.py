"""Functions that take the place of operators, built-ins and `math` in users' compiled code.

On numbers a stand-in has Python's result type and emits `arithmetic`. Anything else it passes
on to Numba's own version.
"""

import collections
import functools
import operator
import sys
from collections.abc import Callable, Iterable, Sequence

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.base import BaseContext
from numba.core.errors import TypingError
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global
from numba.extending import lower_builtin, overload, overload_method, register_jitable

from tdlab.errors import CompileError
from tdlab.jit.arithmetic import (
    COMPARISONS,
    INEXACT,
    OPERATIONS,
    OVERFLOW,
    Emitter,
    Operation,
    reciprocal_power,
)

NUMBERS = (int, float, np.integer, np.floating, np.bool_)
EXAMPLES = {types.Boolean: True, types.Integer: 1, types.Float: 1.0}
PYTHON_TYPES = {bool: types.boolean, int: types.int64, float: types.float64}
UNLIKE = "A tuple is compared with a list, and in Python they always differ."
NARROW = (
    "Arithmetic on an array's element needs more than its {} holds, so NumPy may wrap or round. "
    "Convert the element with int() or float() first, or pass compiled=False."
)


@functools.cache
def list_class(length: int) -> type:
    """Numba freezes no lists. They become tuples of this class, so that they are still known."""
    return collections.namedtuple("list", [f"item{i}" for i in range(length)])


def of_one_type(items: Sequence[object]) -> Sequence[object]:
    """Give numbers the widest of their types, since only then can compiled code index them."""
    if len(set(map(type, items))) < 2 or not all(isinstance(item, NUMBERS) for item in items):
        return items
    widened = np.array(items).tolist()
    if widened != list(items):
        raise CompileError(INEXACT)
    return widened


@overload_method(types.NamedUniTuple, "index", strict=False)
def _index(items: types.Type, item: types.Type) -> Operation:
    return lambda items, item: items[:].index(item)


def sliced(whole: object, part: object) -> object:
    """Return the slice `part`, as a list if `whole` is one."""
    return part


@overload(sliced, strict=False)
def _sliced(whole: types.Type, part: types.Type) -> Operation:
    if not _is_frozen_list(whole):
        return lambda whole, part: part
    cls = list_class(len(part))
    return lambda whole, part: cls(*part)


def _is_frozen_list(kind: types.Type) -> bool:
    return isinstance(kind, types.BaseNamedTuple) and kind.instance_class.__name__ == "list"


def number_type(kind: types.Type) -> types.Type | None:
    """Return the type of number that a value counts as in arithmetic, if any."""
    kind = types.unliteral(kind)
    if isinstance(kind, types.IntEnumMember):
        return kind.dtype
    return kind if type(kind) in EXAMPLES else None


def _result_type(operation: Operation, kinds: Sequence[types.Type | None]) -> types.Type | None:
    """Return the type of Python's result. None means that this is no operation on numbers."""
    if operation not in OPERATIONS or not kinds or None in kinds:
        return None
    if operation is operator.invert and kinds[0] == types.boolean:
        return None  # Numba's is NumPy's, and `guards` refuses it on Python's own truth values.
    examples = [EXAMPLES[type(kind)] for kind in kinds]
    try:
        result = type(operation(*examples))
    except TypeError:
        return None
    except (ValueError, ZeroDivisionError):
        result = float
    if operation in (max, min):
        result = max(map(type, examples), key=list(PYTHON_TYPES).index)
    narrow = _narrow_type(operation, kinds)
    if narrow and isinstance(narrow, type(PYTHON_TYPES[result])):
        return narrow
    return PYTHON_TYPES[result]


def _narrow_type(operation: Operation, kinds: Sequence[types.Type]) -> types.Type | None:
    """Return the type, such as uint8 or float32, in which NumPy may compute on array elements."""
    converts = operation in (int, float) or operation.__module__ == "math"
    narrow = [kind for kind in kinds if kind not in PYTHON_TYPES.values()]
    if converts or not narrow:
        return None
    return from_dtype(np.result_type(*map(str, narrow)))


def _emit(out: Emitter, operation: Operation, called: Signature, args: list[ir.Value]) -> ir.Value:
    """Compute in 64 bits.

    NumPy keeps a narrow type beside a Python number but not beside an int64 or float64 element,
    and compiled code cannot tell those apart. So all must fit in it, and then both agree.
    """
    cast = functools.partial(out.context.cast, out.builder)
    narrow = _narrow_type(operation, called.args)
    is_narrow = narrow in (called.return_type, types.float32)
    values = []
    for value, kind in zip(args, called.args, strict=True):
        if is_narrow:
            out.require_fit(value, kind, narrow, NARROW.format(narrow))
        if kind == types.uint64:
            out.require_fit(value, kind, types.int64, OVERFLOW)
        values.append(cast(value, kind, _widened(kind)))
    wide = types.boolean if operation in COMPARISONS else _widened(called.return_type)
    result = out.compute(operation, values, out.context.get_value_type(wide))
    # These round once, and in the same way, if all is float32.
    rounds_alike = operation in (operator.add, operator.sub, operator.mul, operator.truediv)
    if called.return_type == narrow and not (rounds_alike and {*called.args} == {types.float32}):
        out.require_fit(result, wide, narrow, NARROW.format(narrow))
    return cast(result, wide, called.return_type)


def _widened(kind: types.Type) -> types.Type:
    return types.float64 if isinstance(kind, types.Float) else types.int64


def _refuse_unlike(a: types.Type, b: types.Type) -> None:
    """Numba would compare a list with a tuple item by item."""
    a, b = (getattr(kind, "type", kind) for kind in (a, b))
    if all(isinstance(kind, (types.BaseTuple, types.List)) for kind in (a, b)):
        if len({_is_frozen_list(kind) or isinstance(kind, types.List) for kind in (a, b)}) > 1:
            raise TypingError(UNLIKE)
        for pair in zip(_item_types(a), _item_types(b), strict=False):
            _refuse_unlike(*pair)


def _item_types(kind: types.Type) -> Sequence[types.Type]:
    return kind.types if isinstance(kind, types.BaseTuple) else [getattr(kind, "dtype", None)]


def _delegate(operation: Operation, kinds: Sequence[types.Type]) -> Operation:
    """Return the function that serves for arguments that are not all numbers."""
    if operation in COMPARISONS:
        _refuse_unlike(*kinds)
    elif operation is operator.contains:
        for item in _item_types(kinds[0]):
            _refuse_unlike(item, kinds[1])
    elif operation in (max, min) and len(kinds) == 1:
        if all(map(number_type, _item_types(kinds[0]))):
            return _of_items(operation, isinstance(kinds[0], types.Tuple))
    elif operation is sum:
        has_floats = _item_types(kinds[0])[:1] in ([types.float64], (types.float64,))
        is_plain = has_floats and not isinstance(kinds[0], types.Array)
        return _compensated_sum if is_plain and sys.version_info >= (3, 12) else _sum
    elif operation is operator.add and all(map(_is_frozen_list, kinds)):
        return _joined(list_class(sum(map(len, kinds))))
    return ALIASES.get(operation, operation)


def _stand_in(operation: Operation, on_numbers: Operation) -> Callable[..., float]:
    def stand_in(*args: object) -> float:
        raise NotImplementedError("Only compiled code calls this.")

    stand_in.__name__ = stand_in.__qualname__ = operation.__name__

    class Template(AbstractTemplate):
        key = stand_in

        def generic(self, args: Sequence[types.Type], kws: dict[str, types.Type]) -> Signature:
            # A value that may be None must not be, unless it is only tested for equality.
            needs_values = operation not in (operator.eq, operator.ne)
            kinds = [number_type(getattr(a, "type", a) if needs_values else a) for a in args]
            if not kws and (result := _result_type(on_numbers, kinds)):
                return result(*kinds)
            function = _delegate(operation, args)
            self.context.refresh()  # It may have been registered just now.
            return self.context.resolve_value_type(function).get_call_type(self.context, args, kws)

    infer_global(stand_in, types.Function(Template))

    @lower_builtin(stand_in, types.VarArg(types.Any))
    def lower(
        context: BaseContext, builder: ir.IRBuilder, called: Signature, args: list[ir.Value]
    ) -> ir.Value:
        if _result_type(on_numbers, list(map(number_type, called.args))) == called.return_type:
            return _emit(Emitter(context, builder), on_numbers, called, args)
        function = context.typing_context.resolve_value_type(_delegate(operation, called.args))
        return context.get_function(function, called)(builder, args)

    return stand_in


@functools.cache
def _of_items(extreme: Operation, are_mixed: bool) -> Operation:
    better = STAND_INS[extreme]

    def of_items(items: Iterable[float]) -> object:
        rest = iter(items)
        for best in rest:
            for item in rest:
                best = better(best, item)
            return best
        raise ValueError("max() and min() need at least one item")

    return register_jitable((lambda items: better(*items)) if are_mixed else of_items)


@functools.cache
def _joined(cls: type) -> Operation:
    return register_jitable(lambda a, b: cls(*(a[:] + b[:])))


@register_jitable
def _sum(items: Iterable[float], start: float = 0) -> float:
    for item in items:
        start = _add(start, item)
    return start


@register_jitable
def _compensated_sum(items: Iterable[float], start: float = 0) -> float:
    """Neumaier's sum, which Python uses for floats from 3.12 on."""
    total, lost = start * 1.0, 0.0
    for item in items:
        large, small = (total, item) if abs(total) >= abs(item) else (item, total)
        total += item
        lost += (large - total) + small
    return total + lost if lost and np.isfinite(lost) else total


@register_jitable
def _divmod(a: float, b: float) -> tuple[float, float]:
    return _floordiv(a, b), _mod(a, b)


ALIASES: dict[Operation, Operation] = {divmod: _divmod, reciprocal_power: operator.pow}
_OTHERS: list[Operation] = [operator.contains, sum, divmod]
STAND_INS: dict[object, Callable[..., float]] = {
    operation: _stand_in(operation, operation) for operation in (*OPERATIONS, *_OTHERS)
}
STAND_INS[pow] = STAND_INS[operator.pow]
for _plain in OPERATIONS:
    if _in_place := vars(operator).get(f"__i{_plain.__name__.rstrip('_')}__"):
        STAND_INS.setdefault(_in_place, _stand_in(_in_place, _plain))
_add, _floordiv, _mod = (STAND_INS[f] for f in (operator.add, operator.floordiv, operator.mod))
