"""Numba's compiler, made to optimise a kernel only as part of the function that Python calls.

Left alone, Numba optimises every function and makes machine code for it, and does both again inside each of
its callers. Only the outermost copy ever runs.
"""

from functools import cached_property
from types import SimpleNamespace
from typing import Any

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

# How the names begin of any function that Numba compiles, and of one that Python can call.
_COMPILED_FUNCTION, _PYTHON_WRAPPER = "_Z", "_ZN7cpython"


class Pipeline(Compiler):
    """Compiles a function, and whatever it calls, into a `_Library` each."""

    def compile_extra(self, function: Any) -> Any:
        is_routine = not self.state.flags.no_cfunc_wrapper
        # Numba's lock is held, so no other thread compiles meanwhile.
        codegen = self.state.targetctx.codegen()
        usual, codegen._library_class = codegen._library_class, _Library
        try:
            compiled = super().compile_extra(function)
        finally:
            codegen._library_class = usual
        compiled.library._is_outermost |= is_routine
        return compiled


class _Library(JITCodeLibrary):
    """Code that is left as it is, for its callers to link, unless it is a routine or Python calls it."""

    _is_outermost = False

    @property
    def codegen(self) -> Any:
        # Numba would write the address of the function's Python globals into its machine code.
        return self._codegen if self._is_outermost else SimpleNamespace(set_env=lambda name, env: None)

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return super().get_pointer_to_function(name) if self._is_outermost else 0

    def add_llvm_module(self, module: Any) -> None:
        self._is_outermost |= any(function.name.startswith(_PYTHON_WRAPPER) for function in module.functions)
        module.data_layout = self._codegen._data_layout
        self._final_module.link_in(module)

    def finalize(self) -> None:
        if self._is_outermost:
            super().finalize()
        self._finalized = True

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            # Each copy of a kernel is specialised to its callers, and the loader matches even internal
            # functions by name. Those that count references keep their names, by which Numba prunes them.
            if function.linkage == Linkage.linkonce_odr and function.name.startswith(_COMPILED_FUNCTION):
                function.linkage, function.name = Linkage.internal, f"{function.name}.copy"
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)

    def _get_module_for_linking(self) -> Any:
        return super()._get_module_for_linking() if self._is_outermost else self._with_callees

    @cached_property
    def _with_callees(self) -> Any:
        # The linker takes only functions that it has seen a call to, so callers go first.
        own, *callees = map(JITCodeLibrary._get_module_for_linking, reversed(_callees_first(self, {})))
        whole = own.clone()
        for module in callees:
            whole.link_in(module, preserve=True)
        return whole


def _callees_first(library: Any, found: dict[Any, None]) -> dict[Any, None]:
    """Add to ``found`` the libraries that this one has yet to link, and then itself."""
    if library not in found:
        if isinstance(library, _Library) and not library._is_outermost:
            for callee in library._linking_libraries:
                _callees_first(callee, found)
        found[library] = None
    return found
