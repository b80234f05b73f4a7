"""Numba's pipeline for users' functions, with the passes that keep Python's meaning."""

import dis
import operator
from collections.abc import Callable, Iterator

import numba
from numba.core import analysis, bytecode, ir, ir_utils, typed_passes, untyped_passes
from numba.core.compiler import CompilerBase, DefaultPassBuilder, StateDict
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.dispatcher import Dispatcher
from numba.extending import is_jitted, register_jitable

from tdlab.jit.arithmetic import reciprocal_power
from tdlab.jit.guards import GuardedLower, is_expression
from tdlab.jit.stand_ins import STAND_INS, sliced


class UsersPipeline(CompilerBase):
    def define_pipelines(self) -> list[PassManager]:
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        stages = [each for each, _ in manager.passes]
        for added, before in (
            (_resolve_super, untyped_passes.InlineClosureLikes),
            (_check_bound, untyped_passes.ReconstructSSA),
            (_use_stand_ins, typed_passes.NopythonTypeInference),
        ):
            stages.insert(stages.index(before), added)
        stages[stages.index(untyped_passes.TranslateByteCode)] = _translate
        stages[stages.index(typed_passes.NativeLowering)] = _GuardedLowering
        manager.passes = [(each, each.name()) for each in stages]
        manager.finalize()
        return [manager]


def stage(rewrite: Callable[[StateDict], None]) -> type:
    @register_pass(mutates_CFG=False, analysis_only=False)
    class Stage(FunctionPass):
        _name = f"tdlab{rewrite.__name__}"

        def __init__(self) -> None:
            super().__init__()

        def run_pass(self, state: StateDict) -> bool:
            rewrite(state)
            state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
            return True

    return Stage


def _assignments(function: ir.FunctionIR) -> Iterator[tuple[ir.Block, ir.Assign]]:
    for block in function.blocks.values():
        for statement in list(block.find_insts(ir.Assign)):
            yield block, statement


def definition(function: ir.FunctionIR, variable: ir.Var) -> ir.Inst:
    """Return a variable's one definition, or else None."""
    return ir_utils.guard(ir_utils.get_definition, function, variable)


def _constant(function: ir.FunctionIR, variable: ir.Var) -> object:
    found = definition(function, variable)
    return found.value if isinstance(found, (ir.Const, ir.Global, ir.FreeVar)) else None


def _inserted(block: ir.Block, before: ir.Stmt, value: ir.Inst) -> ir.Var:
    variable = block.scope.redefine("$tdlab", before.loc)
    position = next(i for i, statement in enumerate(block.body) if statement is before)
    block.body.insert(position, ir.Assign(value, variable, before.loc))
    return variable


def _call(block: ir.Block, before: ir.Stmt, function: object, args: list[ir.Var]) -> ir.Expr:
    callee = _inserted(block, before, ir.Global("stand_in", function, before.loc))
    return ir.Expr.call(callee, args, (), before.loc)


@stage
def _translate(state: StateDict) -> None:
    """Numba lacks Python 3.12's instruction for super. Read it as `(super, cls, self).name`."""
    table = state.bc.table
    for offset, old in list(table.items()):
        if old.opname == "LOAD_SUPER_ATTR":
            name = old.arg >> 2 << 1 | old.arg & 1
            table[offset] = bytecode.ByteCodeInst(offset, dis.opmap["BUILD_TUPLE"], 3, offset + 1)
            table[offset + 1] = bytecode.ByteCodeInst(
                offset + 1, dis.opmap["LOAD_ATTR"], name, old.next
            )
            table[offset].lineno = table[offset + 1].lineno = old.lineno
    state.bc.table = dict(sorted(table.items()))
    untyped_passes.TranslateByteCode().run_pass(state)


@stage
def _resolve_super(state: StateDict) -> None:
    """Turn `super().name(...)` into a plain call of the next such method of self's class."""
    function, resolved = state.func_ir, set()
    for block, statement in _assignments(function):
        call = statement.value
        if not is_expression(call, "call"):
            continue
        method = definition(function, call.func)
        proxy = definition(function, method.value) if is_expression(method, "getattr") else method
        if proxy is method or not is_expression(proxy, "call", "build_tuple"):
            continue
        parts = [proxy.func, *proxy.args] if proxy.op == "call" else proxy.items
        if parts and isinstance(parent := _constant(function, parts[0]), Super):
            cls = _constant(function, parts[1]) if parts[1:] else None
            found = parent.method(cls, state.args[0].cls, method.attr)
            this = parts[2] if parts[2:] else block.scope.get_exact(function.arg_names[0])
            call.func = _inserted(block, statement, ir.Global(method.attr, found, call.loc))
            call.args = [this, *call.args]
            resolved |= {id(method), id(proxy)}
    for _, statement in _assignments(function):
        value = statement.value
        if id(value) in resolved or (
            isinstance(value, ir.Global) and isinstance(value.value, Super)
        ):
            statement.value = ir.Const(None, statement.loc)


class Super:
    """Takes the place of `super`. `method` is given the class named, self's class and a name."""

    def __init__(self, method: Callable[[object, type, str], object]) -> None:
        self.method = method


@register_jitable
def _require_bound(is_bound: bool) -> None:
    if not is_bound:
        raise UnboundLocalError("a local variable is read before it is given a value")


@stage
def _check_bound(state: StateDict) -> None:
    """Numba reads 0 from a variable that only another branch has set."""
    blocks = state.func_ir.blocks
    entry = blocks[min(blocks)]
    for name in sorted(_read_before_set(blocks) & set(state.func_id.code.co_varnames)):
        flag = entry.scope.redefine(f"{name}_is_bound", entry.loc)
        for block in blocks.values():
            for statement in list(block.body):
                mentions = [variable.name for variable in statement.list_vars()].count(name)
                is_set = isinstance(statement, ir.Assign) and statement.target.name == name
                if mentions > is_set:
                    _inserted(block, statement, _call(block, statement, _require_bound, [flag]))
                if is_set:
                    loc = statement.loc
                    block.insert_after(ir.Assign(ir.Const(True, loc), flag, loc), statement)
        entry.prepend(ir.Assign(ir.Const(False, entry.loc), flag, entry.loc))


def _read_before_set(blocks: dict[int, ir.Block]) -> set[str]:
    """Return the variables that some path from the start reads before it sets them."""
    needed, given = analysis.compute_use_defs(blocks)
    waiting = list(blocks)
    graph = analysis.compute_cfg_from_blocks(blocks)
    while waiting:
        label = waiting.pop()
        for earlier, _ in graph.predecessors(label):
            if more := needed[label] - given[earlier] - needed[earlier]:
                needed[earlier] |= more
                waiting.append(earlier)
    return needed[min(blocks)]


@stage
def _use_stand_ins(state: StateDict) -> None:
    function = state.func_ir
    for block, statement in _assignments(function):
        value = statement.value
        if is_expression(value, "binop", "inplace_binop", "unary") and value.fn in STAND_INS:
            operands = [value.value] if value.op == "unary" else [value.lhs, value.rhs]
            is_reciprocal = value.fn is operator.pow and _has_minus(function, value.rhs)
            stand_in = STAND_INS[reciprocal_power if is_reciprocal else value.fn]
            statement.value = _call(block, statement, stand_in, operands)
        elif is_expression(value, "call") and isinstance(
            cls := _constant(function, value.func), type
        ):
            if cls in STAND_INS:  # Only where they are called: int and float are also dtypes.
                value.func = _call(block, statement, STAND_INS[cls], []).func
        elif is_expression(value, "static_getitem") and isinstance(value.index, slice):
            part = _inserted(block, statement, value)
            statement.value = _call(block, statement, sliced, [value.value, part])
        elif isinstance(value, ir.Global) and _is_nested_function(value.value):
            jit = numba.njit(pipeline_class=UsersPipeline, boundscheck=True)
            value.value = jit(value.value.py_func)


def _is_nested_function(value: Dispatcher) -> bool:
    """Numba compiles these by itself if they are passed on. All that we compile is inlined."""
    return is_jitted(value) and not value.targetoptions.get("forceinline")


def _has_minus(function: ir.FunctionIR, exponent: ir.Var) -> bool:
    found, constant = definition(function, exponent), _constant(function, exponent)
    is_negated = is_expression(found, "unary") and found.fn is operator.neg
    return is_negated or (isinstance(constant, int) and constant < 0)


@register_pass(mutates_CFG=True, analysis_only=False)
class _GuardedLowering(typed_passes.NativeLowering):
    _name = "tdlab_lowering"
    lowering_class = GuardedLower
