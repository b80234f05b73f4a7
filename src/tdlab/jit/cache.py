"""Numba's disk cache, made so that a damaged or unwritable file only costs a compilation."""

import contextlib
import hashlib
import io
import os
from collections.abc import Iterator
from pathlib import Path

from numba.core.base import BaseContext
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

CHECKSUM_BYTES = hashlib.sha256().digest_size


def keep_on_disk(compiled: Dispatcher, is_ours: bool) -> bool:
    """Give a function a cache, and return whether that seems to hold its code already."""
    try:
        cache = compiled._cache = _Cache(compiled.py_func, is_ours)  # type: ignore[attr-defined]
    except (RuntimeError, OSError):  # No folder is writable.
        return False
    return os.path.exists(cache._cache_file._index_path)


class _Cache(FunctionCache):
    def __init__(self, function: object, is_ours: bool) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)
        self.is_ours = is_ours

    def load_overload(self, signature: object, context: BaseContext) -> CompileResult | None:
        """Numba would first import all that it can compile, which only users' code may need."""
        if not self.is_ours:
            context.refresh()
        rtsys.initialize(context)
        with contextlib.suppress(OSError):
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: object, result: CompileResult) -> None:
        if not result.library.has_dynamic_globals:  # Such as the address of a large array.
            with contextlib.suppress(OSError):
                super().save_overload(signature, result)


class _CheckedFiles(IndexDataCacheFile):
    """Each file ends in a checksum, since LLVM aborts the process on damaged machine code."""

    def _load_index(self) -> object:
        return super()._load_index() if _is_whole(self._index_path) else {}

    def _load_data(self, name: str) -> object:
        return super()._load_data(name) if _is_whole(self._data_path(name)) else None

    @contextlib.contextmanager
    def _open_for_write(self, path: str) -> Iterator[io.BytesIO]:
        content = io.BytesIO()
        yield content
        with super()._open_for_write(path) as file:
            file.write(content.getvalue() + hashlib.sha256(content.getvalue()).digest())


def _is_whole(path: str) -> bool:
    try:
        content = Path(path).read_bytes()
    except OSError:
        return False
    return hashlib.sha256(content[:-CHECKSUM_BYTES]).digest() == content[-CHECKSUM_BYTES:]
