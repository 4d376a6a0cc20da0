"""Compiles kernels with Numba, and caches them on disk without ever running stale code.

Numba's own cache watches only the file that a kernel is defined in, although the helpers and
constants of other files are compiled into it too. Here a cached kernel is stamped with a hash of
all that goes into it, and of nothing else. Every kernel is declared through this module.
"""

import hashlib
import pickle
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps
from numba.extending import is_jitted, overload, register_jitable

Function = Callable[..., Any]

# The options of a helper that makes no array. It then counts no references, which would take
# longer than its arithmetic. Numba refuses to compile it if it does make one.
NO_ARRAYS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
# No kernel is an argument of another, so this wrapper would only take time to compile.
_NO_C_WRAPPER: dict[str, Any] = {"no_cfunc_wrapper": True}
_MAX_AGE_S = 30 * 24 * 3600  # Files that outlive their kernel's name or signature go after this.

# What Numba compiles, and with which options, where a kernel calls a plain function.
_compiled_as: dict[Function, tuple[Function, dict[str, Any]]] = {}


def kernel(**options: Any) -> Callable[[Function], Function]:
    """Return a decorator like `numba.njit(cache=True, **options)`, whose cache is never stale."""

    def decorate(function: Function) -> Function:
        compiled = numba.njit(**options, **_NO_C_WRAPPER)(function)
        if is_jitted(compiled):  # It is not under NUMBA_DISABLE_JIT.
            with suppress(RuntimeError):  # With no writable folder, each process compiles.
                compiled._cache = _KernelCache(function, options)  # type: ignore[attr-defined]
        return compiled

    return decorate


def allow_in_kernels(function: Function, inline: str = "never", **options: Any) -> None:
    """Let kernels call a plain function, whose own module then need not import Numba."""
    _compiled_as[function] = function, {"inline": inline, **options}
    register_jitable(inline=inline, **options, **_NO_C_WRAPPER)(function)


def replaces(original: Function, **options: Any) -> Callable[[Function], Function]:
    """Return a decorator for the function that kernels run wherever they call `original`."""
    jit_options: Any = options | _NO_C_WRAPPER

    def decorate(replacement: Function) -> Function:
        _compiled_as[original] = replacement, options
        overload(original, jit_options=jit_options, strict=False)(lambda *_: replacement)
        return replacement

    return decorate


class _KernelCache(FunctionCache):
    """One file for each signature and processor, which the next version of the kernel replaces.

    Numba picks the folder: `NUMBA_CACHE_DIR`, `__pycache__`, or else the user's cache. Its index
    files are not used, since processes that compile at once can pair one with the wrong code.
    """

    def __init__(self, function: Function, options: dict[str, Any]) -> None:
        super().__init__(function)
        self._options = options

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the compiled kernel, or None if there is none for the code as it is now."""
        context.refresh()
        # A file may be missing, or name a module from which a helper has since moved.
        with suppress(OSError, ImportError):
            content = self._path(signature, context.codegen()).read_bytes()
            if content.endswith(self._stamp(signature)):  # A file cut short fails this too.
                return self._impl.rebuild(context, pickle.loads(content))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store a compiled kernel atomically. If that fails, the next process compiles again."""
        if not self._impl.check_cachable(compiled):
            return
        path = self._path(signature, compiled.codegen)
        draft = path.with_name(f"{uuid.uuid4().hex}.nbc")
        with suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(dumps(self._impl.reduce(compiled)) + self._stamp(signature))
            draft.replace(path)
            for file in path.parent.glob("*.nb[ci]"):
                if file.stat().st_mtime < time.time() - _MAX_AGE_S:
                    file.unlink()
        with suppress(OSError):
            draft.unlink()  # A full disk leaves half of one.

    def _path(self, signature: Any, codegen: Any) -> Path:
        function = self._py_func
        variant = _hash([signature, codegen.magic_tuple(), sys.implementation.cache_tag])[:16]
        return Path(self.cache_path, f"{function.__module__}.{function.__qualname__}.{variant}.nbc")

    def _stamp(self, signature: Any) -> bytes:
        inputs = [self._py_func, self._options, signature, numba.__version__, np.__version__]
        package = self._py_func.__module__.partition(".")[0]
        return _hash(_describe(inputs, package, set())).encode()


def _hash(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def _describe(value: Any, package: str, visited: set[Function]) -> Any:
    """Return all that Numba compiles of a value, in a form whose `repr` is alike in any process.

    Functions of `package` are followed into their code, and the globals that it names.
    """
    if is_jitted(value):
        parts = [value.py_func, value.targetoptions]
    elif isinstance(value, FunctionType) and _is_in(package, value.__module__):
        if value in visited:
            return value.__module__, value.__qualname__
        visited.add(value)
        closure = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = [value.__code__, value.__defaults__, closure, _compiled_as.get(value)]
        parts += _globals_named(value, package)
    elif isinstance(value, CodeType):
        parts = [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    elif isinstance(value, numba.types.BaseTuple):  # An argument's fields are compiled as indices.
        parts = [getattr(value, name, None) for name in ("instance_class", "types")]
    elif isinstance(value, type):  # Named tuples and enums have these attributes.
        parts = [repr(value)]
        parts += [getattr(value, name, None) for name in ("_fields", "_field_defaults")]
        parts += getattr(value, "__members__", {}).items()
    elif isinstance(value, np.ndarray):
        parts = [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest()]
    elif isinstance(value, dict):
        parts = list(value.items())
    elif isinstance(value, tuple | list):
        parts = [getattr(value, "_fields", None), *value]
    elif isinstance(value, set | frozenset):
        parts = sorted(value, key=repr)
    else:  # A constant, or a library's function or module, whose `repr` may hold an address.
        return getattr(value, "__name__", value)
    return [_describe(part, package, visited) for part in parts]


def _is_in(package: str, module: str) -> bool:
    return module.partition(".")[0] == package


def _globals_named(function: FunctionType, package: str) -> Iterator[tuple[str, Any]]:
    """Yield the globals that a function names, also those written as `module.name`."""
    codes = [function.__code__]
    for code in codes:  # The list grows by the comprehensions and inner functions.
        codes += [inner for inner in code.co_consts if isinstance(inner, CodeType)]
    names = sorted({name for code in codes for name in code.co_names})
    namespaces = [function.__globals__]
    for namespace in namespaces:  # This one grows by the package's modules.
        for name in filter(namespace.__contains__, names):
            value = namespace[name]
            yield name, value
            is_own_module = isinstance(value, ModuleType) and _is_in(package, value.__name__)
            if is_own_module and all(vars(value) is not known for known in namespaces):
                namespaces.append(vars(value))
