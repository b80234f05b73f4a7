"""Numba's pipeline for our functions that only compiled code calls.

Numba would optimise each one, with all that it calls, and make machine code that never runs.
Here that is done once, for the entry point into which they are inlined.
"""

from types import FunctionType
from typing import Self

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult


class InliningPipeline(Compiler):
    def compile_extra(self, function: FunctionType) -> CompileResult:
        self.state.library = _LinkedOnly(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


class _LinkedOnly(JITCodeLibrary):
    """Code that is linked into its callers, and has no address of its own."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Self:
        return self

    def set_env(self, name: str, env: object) -> None:
        """Our functions read no Python objects, so they need no environment."""

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0
