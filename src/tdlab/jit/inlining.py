"""Numba's pipeline for our own functions, cut down to what they need so that it is quick.

Numba would optimise each function, with all that it calls, and make machine code that never runs.
Here that is done once, for the entry point into which they are inlined.
"""

import operator
from collections.abc import Callable
from types import FunctionType
from typing import Self

from llvmlite import binding
from llvmlite import ir as llvm
from numba import types
from numba.core import ir, ir_utils, typed_passes, untyped_passes
from numba.core.base import BaseContext
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, CompileResult, DefaultPassBuilder, StateDict
from numba.core.compiler_machinery import CompilerPass, PassManager
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from tdlab.jit.guards import is_expression
from tdlab.jit.pipeline import definition, stage
from tdlab.util import interrupts


class EntryPipeline(CompilerBase):
    def compile_extra(self, function: FunctionType) -> CompileResult:
        interrupts.raise_if_postponed()
        self.state.library = self.library(function.__qualname__)
        return super().compile_extra(function)

    def library(self, name: str) -> JITCodeLibrary:
        library = _OptimisedOnce(self.state.targetctx.codegen(), name)
        library.enable_object_caching()
        return library

    def define_pipelines(self) -> list[PassManager]:
        if self.state.flags.nrt:
            return [DefaultPassBuilder.define_nopython_pipeline(self.state)]
        manager = PassManager("nopython")
        manager.passes = [(each, each.name()) for each in STAGES]
        manager.finalize()
        return [manager]


class InliningPipeline(EntryPipeline):
    def library(self, name: str) -> JITCodeLibrary:
        return _LinkedOnly(self.state.targetctx.codegen(), name)


class _OptimisedOnce(JITCodeLibrary):
    _linking_libraries: list[JITCodeLibrary]

    def _optimize_functions(self, module: binding.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        manager, builder = self._codegen._module_pass_manager()
        manager.run(self._final_module, builder)

    def finalize(self) -> None:
        _link(self._final_module, self._linking_libraries)
        self._linking_libraries = []
        super().finalize()


class _LinkedOnly(_OptimisedOnce):
    """Code that is linked into its callers, and has no address of its own."""

    def finalize(self) -> None:
        for function in self.get_defined_functions():
            if function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
        self._finalized = True

    def _get_module_for_linking(self) -> binding.ModuleRef:
        """Other code than ours asks for a module that holds all that this one calls."""
        whole = self._final_module.clone()
        _link(whole, self._linking_libraries)
        return whole

    @property
    def codegen(self) -> Self:
        return self

    def set_env(self, name: str, env: object) -> None:
        """Our functions read no Python objects, so they need no environment."""

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


def _link(module: binding.ModuleRef, called: list[JITCodeLibrary]) -> None:
    """Add each library once, and after its callers: LLVM takes only what is asked for."""
    callees_first: dict[JITCodeLibrary, binding.ModuleRef] = {}

    def visit(libraries: list[JITCodeLibrary]) -> None:
        for library in libraries:
            if library in callees_first:
                continue
            if isinstance(library, _LinkedOnly):
                visit(library._linking_libraries)
                callees_first[library] = library._final_module
            else:
                callees_first[library] = library._get_module_for_linking()

    visit(called)
    for each in reversed(callees_first.values()):
        module.link_in(each, preserve=True)


@stage
def _prune(state: StateDict) -> None:
    """Drop what a `Fixed` flag rules out, so that nothing that it calls is compiled."""
    function = state.func_ir

    def known(variable: ir.Var) -> object:
        """Return the type of a part, or the value of a flag, that is reached from an argument."""
        found = definition(function, variable)
        if isinstance(found, ir.Arg):
            return state.args[found.index]
        if is_expression(found, "getattr"):
            fields = getattr(known(found.value), "fields", {})
            if isinstance(fields, dict) and found.attr in fields:
                field, kind, _ = fields[found.attr]
                return field.detail if field.kind == "fixed" else kind
        return None

    for block in function.blocks.values():
        if isinstance(branch := block.terminator, ir.Branch):
            truth = definition(function, branch.cond)
            if is_expression(truth, "call") and isinstance(flag := known(truth.args[0]), int):
                block.body[-1] = ir.Jump(branch.truebr if flag else branch.falsebr, branch.loc)
    for label in ir_utils.compute_cfg_from_blocks(function.blocks).dead_nodes():
        del function.blocks[label]


# Numba's other passes serve closures, array expressions and the counting of references.
STAGES: tuple[type[CompilerPass], ...] = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    _prune,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


def _extreme(beats: Callable[[float, float], bool]) -> object:
    @intrinsic
    def extreme(typing: Context, *values: types.Type) -> tuple[Signature, object]:
        kind = typing.unify_types(*map(types.unliteral, values))

        def generate(
            context: BaseContext, builder: llvm.IRBuilder, called: Signature, args: list[llvm.Value]
        ) -> llvm.Value:
            best, *others = (builder.extract_value(args[0], i) for i in range(len(values)))
            compare = context.get_function(beats, types.boolean(kind, kind))
            for other in others:
                best = builder.select(compare(builder, (other, best)), other, best)
            return best

        return kind(types.StarArgUniTuple(kind, len(values))), generate

    return extreme


@intrinsic
def _whole(_: object, value: types.Type) -> tuple[Signature, object]:
    return types.int64(types.int64), lambda context, builder, called, args: args[0]


# Numba's own versions are functions, which it compiles afresh for each kind of argument.
BUILT_INS = {"max": _extreme(operator.gt), "min": _extreme(operator.lt), "int": _whole}
