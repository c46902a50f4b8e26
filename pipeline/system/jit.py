"""JIT compilation of inner loops with numba, and a checksummed disk cache.

numba's own cache does not validate its files, which a power cut can truncate, and misses changes
to callees in other files. This cache detects both, and recompiles on any mismatch.
"""

import hashlib
import inspect
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import CompileResultCacheImpl, NullCache
from numba.core.compiler import CompileResult
from numba.core.extending import _Intrinsic
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numpy.typing import ArrayLike, DTypeLike, NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def compiled(
    *, allocates: bool = True, finite: bool = False, **options: Any
) -> Callable[[Function], Function]:
    """Compile with numba on first call: cached on disk, and run without the GIL.

    Args:
        allocates: Pass False if the function creates and returns no array. That avoids an atomic
            reference count update for each slice.
        finite: Pass True if no value is NaN or infinite, for faster `min` and `max`. No other
            fast-math flag is safe: the others round differently between processors, and even
            between fresh and cached code, so a recording would not replay exactly.
        options: Passed to `numba.njit`.
    """
    if finite:
        options["fastmath"] = {"nnan", "ninf", "nsz"}
    options["_nrt"] = allocates

    def decorate(function: Function) -> Function:
        jit = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
        dispatcher = jit(function)
        dispatcher._cache = _ChecksummedCache(function)
        return cast(Function, dispatcher)

    return decorate


def as_readonly_contiguous(array: ArrayLike, dtype: DTypeLike) -> NDArray[Any]:
    """Return an aligned, contiguous, read-only view, copying only if necessary.

    numba compiles a function again for each layout and writability. This keeps to one signature.
    """
    view = np.ascontiguousarray(array, dtype).view()
    if not view.flags.aligned:
        view = view.copy()
    view.setflags(write=False)
    return view


class _ChecksummedCache(NullCache):  # type: ignore[misc]
    """One file for each signature: a checksum of sources and machine code, then that code."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        # Read now, as the file may be replaced before the function's first call.
        self.source_digest = _hash_file(inspect.getfile(function))

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba's `context.refresh()` would import its whole compiler, which loading doesn't need.
        rtsys.initialize(context)
        for directory in self._list_cache_directories():
            with suppress(OSError):
                stored = (
                    directory / self._get_file_name(signature, context.codegen())
                ).read_bytes()
                checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if checksum == self._compute_checksum(code):
                    return CompileResult._rebuild(context, *pickle.loads(code))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # The code embeds this process's addresses.
            return
        code = dumps(result._reduce())
        directory = self._find_writable_directory()
        if directory is None:
            return
        temporary_path = directory / f"{uuid.uuid4().hex}.tmp"
        try:
            temporary_path.write_bytes(self._compute_checksum(code) + code)
            temporary_path.replace(directory / self._get_file_name(signature, result.codegen))
        except OSError:
            with suppress(OSError):
                temporary_path.unlink()

    def _list_cache_directories(self) -> Iterator[Path]:
        """Include read-only ones, so that precompiled code loads from a read-only file system."""
        if writable := self._find_writable_directory():
            yield writable
        source_directory = Path(inspect.getfile(self.function)).parent
        if cache_root := os.environ.get("NUMBA_CACHE_DIR"):
            yield from Path(cache_root).glob(f"{source_directory.name}_*")
        else:
            yield source_directory / "__pycache__"

    def _find_writable_directory(self) -> Path | None:
        try:
            return Path(CompileResultCacheImpl(self.function).locator.get_cache_path())
        except RuntimeError:  # numba found none.
            return None

    def _get_file_name(self, signature: Any, codegen: Any) -> str:
        target = repr((signature, codegen.magic_tuple(), sys.implementation.cache_tag))
        digest = hashlib.sha256(target.encode()).hexdigest()[:16]
        return f"{self.function.__module__}.{self.function.__name__}-{digest}.nbc"

    def _compute_checksum(self, code: bytes) -> bytes:
        versions = f"{numba.__version__} {np.__version__} {_hash_file(__file__)}"
        dependencies = " ".join([versions, *self.list_dependencies(set())])
        return hashlib.sha256(dependencies.encode() + code).digest()

    def list_dependencies(self, seen: set[int]) -> Iterator[str]:
        """Yield all that affects the machine code: source hashes, callees' too, and constants."""
        seen.add(id(self))
        yield self.source_digest
        for value in _list_referenced_globals(self.function):
            callee_cache = getattr(value, "_cache", None)
            if isinstance(callee_cache, _ChecksummedCache):
                if id(callee_cache) not in seen:
                    yield from callee_cache.list_dependencies(seen)
            elif isinstance(value, _Intrinsic):
                yield _hash_file(inspect.getfile(value.__wrapped__))
            elif isinstance(value, np.ndarray):
                yield value.tobytes().hex()
            elif isinstance(value, int | float | str | tuple | np.generic):
                yield repr(value)


@cache
def _hash_file(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _list_referenced_globals(function: Callable[..., Any]) -> Iterator[object]:
    names = sorted(_collect_names(function.__code__))
    for name in names:
        value = function.__globals__.get(name)
        if isinstance(value, ModuleType):
            yield from (vars(value).get(attribute) for attribute in names)
        else:
            yield value


def _collect_names(code: CodeType) -> set[str]:
    nested_names = (_collect_names(part) for part in code.co_consts if isinstance(part, CodeType))
    return set(code.co_names).union(*nested_names)
