"""Teaches Numba what a part is.

In compiled code a part is the address of its frame: a row of 8-byte slots, one for each number
and 1 + ndim for each array (its address and shape), with inner parts laid in line. Reading an
attribute is one load, a method call is inlined, and nothing is reference-counted.
"""

import operator
from collections.abc import Mapping, Sequence
from types import FunctionType

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils, imputils
from numba.core import ir as numba_ir
from numba.core.annotations.type_annotations import TypeAnnotation
from numba.core.base import BaseContext
from numba.core.errors import TypingError
from numba.core.typing import Signature
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
)
from numba.extending import intrinsic, models, register_model

from tdlab.errors import TdlabError
from tdlab.jit import fingerprint
from tdlab.jit.arithmetic import INT
from tdlab.jit.compiler import inlined
from tdlab.jit.parts import Field, Layout
from tdlab.util.checks import suggestion

Values = Sequence[ir.Value]

NUMBERS = {"float": types.float64, "int": types.int64, "bool": types.boolean}


class PartType(types.Type):
    def __init__(self, layout: Layout, checked: bool) -> None:
        self.cls, self.checked = layout.cls, checked
        self.fields: dict[str, tuple[Field, types.Type, int]] = {}
        self.slots = 0
        for field in layout.fields:
            field_type, slots = self._type_and_size(field)
            self.fields[field.name] = field, field_type, self.slots
            self.slots += slots
        super().__init__(f"{self.cls.__name__}#{fingerprint.of_layout(layout)}{checked:d}")

    @property
    def key(self) -> tuple[str, type]:
        return self.name, self.cls

    def _type_and_size(self, field: Field) -> tuple[types.Type, int]:
        if field.kind == "part":
            inner = PartType(field.detail, self.checked)
            return inner, inner.slots
        if field.kind == "parts":
            inner, count = PartType(field.detail[0], self.checked), field.detail[1]
            return types.UniTuple(inner, count), inner.slots * count
        if field.kind == "array":
            dtype, ndim, row = field.detail
            is_ours = fingerprint.is_ours(self.cls)
            checked = self.checked or not is_ours
            return BufferType(dtype, ndim, row, checked, not is_ours), 1 + ndim
        return NUMBERS.get(field.kind, types.int64), int(field.kind != "fixed")


class BufferType(types.Type):
    """An array in a frame. Indices are checked in users' classes, and elsewhere on request."""

    def __init__(self, dtype: str, ndim: int, row: int, checked: bool, narrow: bool) -> None:
        self.stored = from_dtype(np.dtype(dtype))
        self.item = NUMBERS[{"f": "float", "b": "bool"}.get(np.dtype(dtype).kind, "int")]
        if narrow:  # As in NumPy, so that a user's arithmetic on it can be checked.
            self.item = self.stored
        self.ndim, self.row, self.checked = ndim, row, checked
        super().__init__(
            f"array({self.stored} as {self.item}, {ndim}d, row={row}, checked={checked})"
        )


class MethodType(types.Callable):
    def __init__(self, part: PartType, name: str) -> None:
        self.part = part
        self.dispatcher = inlined(getattr(part.cls, name))
        super().__init__(f"{part.name}.{name}")

    @property
    def key(self) -> tuple[str, PartType]:
        return self.name, self.part

    def get_call_type(
        self, context: object, args: Sequence[types.Type], kws: Mapping[str, types.Type]
    ) -> Signature:
        args = (self.part, *map(types.unliteral, args))
        called = types.Dispatcher(self.dispatcher).get_call_type(context, args, dict(kws))
        if typed := self.dispatcher.overloads[called.args].type_annotation:  # Ours have none.
            _refuse_truncation(typed)
        return called.as_method()

    def get_call_signatures(self) -> tuple[list[Signature], bool]:
        return [], True

    def get_impl_key(self, called: Signature) -> object:
        return self.dispatcher.get_overload(called.args)


for _type in (PartType, BufferType, MethodType):
    register_model(_type)(models.OpaqueModel)


def _refuse_truncation(typed: TypeAnnotation) -> None:
    """Numba would round a float that is assigned to an integer attribute, in silence."""
    for block in typed.blocks.values():
        for assignment in block.find_insts(numba_ir.SetAttr):
            wanted = typed.calltypes[assignment].args[1]
            if isinstance(typed.typemap[assignment.value.name], types.Float) and (
                wanted != types.float64
            ):
                raise TypingError(
                    f"self.{assignment.attr} starts as a whole number but is given a float; "
                    "start it as a float, such as 0.0.",
                    loc=assignment.loc,
                )


def tagged(builder: ir.IRBuilder, access: ir.Value, region: str) -> ir.Value:
    """Tell LLVM that accesses to different regions never overlap, so it can keep registers."""
    module = builder.module
    kind = module.add_metadata([region, module.add_metadata(["tdlab"]), INT(0)])
    access.set_metadata("tbaa", module.add_metadata([kind, kind, INT(0)]))
    return access


def slot(
    builder: ir.IRBuilder, frame: ir.Value, index: ir.Value | int, kind: ir.Type = INT
) -> ir.Value:
    index = INT(index) if isinstance(index, int) else index
    address = builder.gep(builder.bitcast(frame, INT.as_pointer()), [index], inbounds=True)
    return builder.bitcast(address, kind.as_pointer())


def length(builder: ir.IRBuilder, buffer_type: BufferType, buffer: ir.Value, axis: int) -> ir.Value:
    if axis == 1 and buffer_type.row:
        return INT(buffer_type.row)
    return tagged(builder, builder.load(slot(builder, buffer, 1 + axis)), "geometry")


def element(
    context: BaseContext,
    builder: ir.IRBuilder,
    buffer_type: BufferType,
    buffer: ir.Value,
    indices: Values,
) -> ir.Value:
    offset = INT(0)
    for axis, index in enumerate(indices):
        size = length(builder, buffer_type, buffer, axis)
        if buffer_type.checked:
            negative = builder.icmp_signed("<", index, INT(0))
            index = builder.select(negative, builder.add(index, size), index)
            with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", index, size)):
                context.call_conv.return_user_exc(builder, IndexError, ("index out of range",))
        offset = builder.add(builder.mul(offset, size), index)
    pointer_type = context.get_data_type(buffer_type.stored).as_pointer()
    data = tagged(builder, builder.load(slot(builder, buffer, 0, pointer_type)), "geometry")
    return builder.gep(data, [offset], inbounds=True)


@infer_getattr
class PartAttributes(AttributeTemplate):
    key = PartType

    def generic_resolve(self, part: PartType, name: str) -> types.Type:
        if name in part.fields:
            return part.fields[name][1]
        if isinstance(getattr(part.cls, name, None), FunctionType):
            return MethodType(part, name)
        known = [known for known in (*part.fields, *dir(part.cls)) if known != name]
        hint = (
            suggestion(name, known) or " Text, lists and dicts are out of a compiled rule's sight."
        )
        for base in filter(fingerprint.is_ours, part.cls.__mro__):
            setup = vars(base).get("setup")
            steps = fingerprint.instructions(setup.__code__) if setup else ()
            if any(step.opname == "STORE_ATTR" and step.argval == name for step in steps):
                hint = " The inherited setup makes it, so call super().setup(task) in yours."
        raise TypingError(
            f"{part.cls.__name__} has no number, array or method called {name!r}.{hint}"
        )


@imputils.lower_getattr_generic(PartType)
def _get_attribute(
    context: BaseContext, builder: ir.IRBuilder, part: PartType, frame: ir.Value, name: str
) -> ir.Value:
    if name not in part.fields:
        return frame
    field, field_type, index = part.fields[name]
    if field.kind == "fixed":
        return INT(field.detail)
    if field.kind == "parts":
        firsts = (index + i * inner.slots for i, inner in enumerate(field_type))
        frames = [builder.bitcast(slot(builder, frame, first), frame.type) for first in firsts]
        return context.make_tuple(builder, field_type, frames)
    if field.kind in ("part", "array"):
        return builder.bitcast(slot(builder, frame, index), frame.type)
    stored = types.float64 if field.kind == "float" else types.int64
    address = slot(builder, frame, index, context.get_data_type(stored))
    return context.cast(builder, tagged(builder, builder.load(address), name), stored, field_type)


@imputils.lower_setattr_generic(PartType)
def _set_attribute(
    context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values, name: str
) -> None:
    field, field_type, index = called.args[0].fields[name]
    if field.kind not in NUMBERS:
        raise TypingError(f"self.{name} cannot be replaced while learning; write into it instead.")
    if field.detail:
        with builder.if_then(cgutils.true_bit):
            context.call_conv.return_user_exc(builder, TdlabError, (field.detail,))
    stored = types.float64 if field.kind == "float" else types.int64
    value = context.cast(builder, args[1], field_type, stored)
    tagged(builder, builder.store(value, slot(builder, args[0], index, value.type)), name)


@infer_global(operator.getitem)
@infer_global(operator.setitem)
class _Indexing(AbstractTemplate):
    def generic(self, args: Sequence[types.Type], kws: object) -> Signature | None:
        target, index, *value = args
        if isinstance(target, PartType):
            ndim, item = getattr(target.cls, "indices", 0), types.float64
        elif isinstance(target, BufferType):
            ndim, item = target.ndim, target.item
        else:
            return None
        indices = list(index) if isinstance(index, types.BaseTuple) else [index]
        are_whole = all(isinstance(each, (types.Integer, types.Boolean)) for each in indices)
        if not are_whole or len(indices) != ndim:
            return None
        index = types.int64 if ndim == 1 else types.UniTuple(types.int64, ndim)
        return types.none(target, index, item) if value else item(target, index)


@infer_global(len)
class _Length(AbstractTemplate):
    def generic(self, args: Sequence[types.Type], kws: object) -> Signature | None:
        return types.int64(*args) if isinstance(args[0], BufferType) else None


@imputils.lower_builtin(len, BufferType)
def _length(
    context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values
) -> ir.Value:
    return length(builder, called.args[0], args[0], 0)


@imputils.lower_builtin(operator.getitem, BufferType, types.Any)
@imputils.lower_builtin(operator.setitem, BufferType, types.Any, types.Any)
def _index_buffer(
    context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values
) -> ir.Value:
    buffer_type = called.args[0]
    indices = [args[1]] if buffer_type.ndim == 1 else cgutils.unpack_tuple(builder, args[1])
    address = element(context, builder, buffer_type, args[0], indices)
    stored = types.uint8 if buffer_type.stored == types.boolean else buffer_type.stored
    region = f"{stored} data"
    if len(args) == 2:
        value = tagged(builder, builder.load(address), region)
        return context.cast(builder, value, stored, buffer_type.item)
    value = context.cast(builder, args[2], buffer_type.item, stored)
    tagged(builder, builder.store(value, address), region)
    return context.get_dummy_value()


@imputils.lower_builtin(operator.getitem, PartType, types.Any)
@imputils.lower_builtin(operator.setitem, PartType, types.Any, types.Any)
def _index_part(
    context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values
) -> ir.Value:
    method = MethodType(called.args[0], "__getitem__" if len(args) == 2 else "__setitem__")
    bound = method.get_call_type(context.typing_context, called.args[1:], {})
    return context.get_function(method, bound)(builder, args)


def frame_reader(layout: Layout, checked: bool) -> object:
    """Return a compiled function from (address of the frames, k) to the k-th part."""

    @intrinsic
    def part_at(_: object, frames: types.Type, k: types.Type) -> tuple[Signature, object]:
        part = PartType(layout, checked)

        def generate(
            context: BaseContext, builder: ir.IRBuilder, called: Signature, args: Values
        ) -> ir.Value:
            first = builder.inttoptr(args[0], cgutils.voidptr_t)
            frame = slot(builder, first, builder.mul(args[1], INT(part.slots)))
            return builder.bitcast(frame, cgutils.voidptr_t)

        return part(types.int64, types.int64), generate

    return part_at
