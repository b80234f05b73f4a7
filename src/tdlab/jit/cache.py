"""Numba's disk cache, made so that a damaged or unwritable file only costs a compilation."""

import contextlib
import hashlib
import io
from collections.abc import Iterator
from pathlib import Path

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.compiler import CompileResult
from numba.core.dispatcher import Dispatcher

CHECKSUM_BYTES = hashlib.sha256().digest_size


def keep_on_disk(compiled: Dispatcher) -> None:
    with contextlib.suppress(RuntimeError, OSError):  # No folder is writable.
        compiled._cache = _Cache(compiled.py_func)  # type: ignore[attr-defined]


class _Cache(FunctionCache):
    def __init__(self, function: object) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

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
