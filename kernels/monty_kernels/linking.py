"""Compiling a kernel's inner functions once. This leans on private parts of numba.

numba optimises each function together with all that it calls, and makes machine code for it, so a function that lies
six calls deep goes through LLVM seven times. Here an inner function stays plain IR until a kernel links it in.
"""

import gc
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral


class _Part(JITCodeLibrary):
    """The IR of a function that Python never calls."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return _NoEngine(self._codegen)

    def _callees_first(self, found: dict[Any, None]) -> dict[Any, None]:
        for library in self._linking_libraries:
            if library not in found:
                found = library._callees_first(found) if isinstance(library, _Part) else found | {library: None}
        return found | {self: None}

    def _get_module_for_linking(self) -> Any:
        """With all that it calls."""
        module = self._final_module.clone()
        for library in list(self._callees_first({}))[-2::-1]:
            module.link_in(JITCodeLibrary._get_module_for_linking(library), preserve=True)
        for function in module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
        return module


class _NoEngine:
    """A part has no machine code, and so no place for the address of its environment."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _PartCompiler(Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _Part(self.state.targetctx.codegen(), "part")


class Part(CPUDispatcher):
    """An inner function. It is not compiled anew for each constant that it is given; LLVM folds those in any case."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options | {"nopython": True}, pipeline_class=_PartCompiler)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        return super().get_call_template([unliteral(each) for each in arguments], keywords)


class Whole(CPUDispatcher):
    """A kernel."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options | {"nopython": True})

    def compile(self, signature: Any) -> Any:
        """Python's collector would walk numba's millions of objects again and again, and free next to nothing."""
        was_on = gc.isenabled()
        gc.disable()
        try:
            return super().compile(signature)
        finally:
            if was_on:
                gc.enable()
