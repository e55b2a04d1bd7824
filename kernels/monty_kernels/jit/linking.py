"""Compiling a kernel's inner functions once. This leans on private parts of numba.

numba optimises each function together with all that it calls, and makes machine code for it, so a function that lies
six calls deep goes through LLVM seven times. Here an inner function stays plain IR until a kernel links it in.
"""

import gc
from collections import deque
from functools import partial
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.targetconfig import ConfigStack
from numba.core.typed_passes import NativeLowering, NopythonRewrites
from numba.core.types.misc import unliteral
from numba.core.typing.templates import _OverloadFunctionTemplate
from numba.core.untyped_passes import InlineClosureLikes

from monty_kernels.jit.lowering import QuickLowering
from monty_kernels.jit.shortcuts import QuickFlags, take_shortcuts

WITHOUT_WRAPPERS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class _Library(JITCodeLibrary):
    is_inner = False

    def _optimize_functions(self, module: Any) -> None:
        """They are optimised once, after linking."""
        module.data_layout = self._codegen._data_layout


class _InnerLibrary(_Library):
    """The IR of a function that Python never calls."""

    is_inner = True

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        return _NoEngine(self._codegen)

    def _parts(self, found: dict["_InnerLibrary", None]) -> dict["_InnerLibrary", None]:
        found[self] = None
        for library in self._linking_libraries:
            if isinstance(library, _InnerLibrary) and library not in found:
                library._parts(found)
        return found

    def _with_numbas_own(self) -> Any:
        module = self._final_module.clone()
        for library in dict.fromkeys(self._linking_libraries):
            if not isinstance(library, _InnerLibrary):
                module.link_in(library._get_module_for_linking(), preserve=True)
        return module

    def _get_module_for_linking(self) -> Any:
        """With all that it calls. Linking reads the whole of its target, so modules are joined in pairs."""
        modules = deque(part._with_numbas_own() for part in self._parts({}))
        while len(modules) > 1:
            modules.append(modules.popleft())
            modules[-1].link_in(modules.popleft())
        module = modules[0]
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


class _Whole(_Library):
    """The IR of a kernel."""

    _linking_libraries: list[Any]

    def _optimize_final_module(self) -> None:
        """Without numba's first, cheap round, which on plain IR is not cheap."""
        manager, builder = self._codegen._module_pass_manager()
        manager.run(self._final_module, builder)

    def finalize(self) -> None:
        """Its callees have many of theirs in common, so they are linked as one part."""
        callees = _InnerLibrary(self._codegen, "callees")
        callees._linking_libraries = [each for each in self._linking_libraries if isinstance(each, _InnerLibrary)]
        self._linking_libraries = [
            callees,
            *(each for each in self._linking_libraries if not isinstance(each, _InnerLibrary)),
        ]
        super().finalize()


class _QuickCompiler(Compiler):
    library_class: type
    left_out: tuple[type, ...] = ()  # Of numba's passes.

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        take_shortcuts(self.state)
        self.state.library = self.library_class(self.state.targetctx.codegen(), "kernel")
        self.state.library.enable_object_caching()

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        kept = [each for each in pipeline.passes if each[0] not in self.left_out]
        pipeline.passes = [(QuickLowering if kind is NativeLowering else kind, name) for kind, name in kept]
        return [pipeline]


class _WholeCompiler(_QuickCompiler):
    library_class = _Whole


class _PartCompiler(_QuickCompiler):
    """Inner functions have no comprehensions, closures or array expressions."""

    library_class, left_out = _InnerLibrary, (InlineClosureLikes, NopythonRewrites)


class InnerFunction(CPUDispatcher):
    """An inner function. It is not compiled anew for each constant that it is given; LLVM folds those in any case."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options | {"nopython": True}, pipeline_class=_PartCompiler)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        return super().get_call_template([unliteral(each) for each in arguments], keywords)


_SMALL = {"ol_min", "ol_max", "ol_int", "ol_np_empty", "ol_np_zeros", "ol_array_zero_fill"}
_usual_decorator = _OverloadFunctionTemplate._get_jit_decorator


def _decorator_for(template: Any) -> Any:
    """numba compiles its own `min`, `np.empty` and the like for each type. In kernels they are inner functions too."""
    if isinstance(ConfigStack.top_or_none(), QuickFlags) and template._overload_func.__name__ in _SMALL:
        return lambda **options: partial(InnerFunction, options=options | WITHOUT_WRAPPERS)
    return _usual_decorator(template)


_OverloadFunctionTemplate._get_jit_decorator = _decorator_for


class OuterFunction(CPUDispatcher):
    """A kernel."""

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options | {"nopython": True}, pipeline_class=_WholeCompiler)

    def compile(self, signature: Any) -> Any:
        """Python's collector would walk numba's millions of objects again and again, and free next to nothing."""
        was_on = gc.isenabled()
        gc.disable()
        try:
            return super().compile(signature)
        finally:
            if not gc.get_freeze_count():  # This pair moves them to the oldest generation without a look at them.
                gc.freeze()
                gc.unfreeze()
            if was_on:
                gc.enable()
