"""A saved file is a zip of NumPy arrays and one JSON header, with no pickle."""

import contextlib
import json
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from tdlab.core.state import State
from tdlab.errors import TdlabError
from tdlab.saving import version1
from tdlab.util.output import replacing, writable
from tdlab.util.types import Array, FilePath

FORMAT, VERSION = "tdlab", 2
HEADER, ARRAY = "header.json", "$array"
MAX_BYTES = 16 * 2**30
DAMAGE = (
    zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, AttributeError,
    RuntimeError, MemoryError, SyntaxError,
)  # fmt: skip


def write_archive(path: FilePath, kind: str, unfinished: bool, contents: State) -> None:
    """Each array in `contents` becomes a member, and the header names it in its place."""
    earlier_header(path, kind)
    names = dict(_names(contents))
    arrays: dict[str, Array] = {}

    def reference(value: Array | np.generic) -> object:
        if isinstance(value, np.generic):
            return value.item()
        name = names.get(id(value), f"other/{len(arrays)}")
        arrays[name] = value
        return {ARRAY: name}

    stamp = {"format": FORMAT, "version": VERSION, "kind": kind, "unfinished": unfinished}
    with (
        replacing(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        archive.writestr(HEADER, json.dumps(stamp | contents, default=reference))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_archive(path: FilePath) -> State:
    """Return the header with its arrays in place, in today's format."""
    with _opened(path) as (archive, header):
        if header["version"] == 1:
            names = (name.removesuffix(".npy") for name in archive.namelist() if name != HEADER)
            return version1.migrated(header, {name: _array(archive, name) for name in names})
        return json.loads(
            archive.read(HEADER),
            object_hook=lambda item: _array(archive, item[ARRAY]) if ARRAY in item else item,
        )


def earlier_header(path: FilePath, kind: str) -> State:
    """Check that a path can be saved to. Return the header of what it holds now, if anything."""
    target = writable(path)
    if not target.exists() or not target.stat().st_size:
        return {}
    try:
        with _opened(target) as (_, header):
            if header["kind"] != kind:
                raise TdlabError(f"{path} holds a {header['kind']}, and this is a {kind}.")
            return header
    except TdlabError as error:
        raise TdlabError(f"Will not overwrite it: {error}") from None


@contextlib.contextmanager
def _opened(path: FilePath) -> Iterator[tuple[zipfile.ZipFile, State]]:
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise TdlabError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GiB.")
            header = json.loads(archive.read(HEADER))
            if header["format"] != FORMAT:
                raise KeyError(FORMAT)
            if header["version"] > VERSION:
                raise TdlabError(
                    f"{path} has format version {header['version']!r}, which is newer than this "
                    f"tdlab reads ({VERSION}). Upgrade tdlab."
                )
            yield archive, header
    except TdlabError:
        raise
    except OSError as error:
        raise TdlabError(f"Cannot read {path}: {error.strerror or 'it is damaged'}.") from None
    except DAMAGE:
        raise TdlabError(
            f"{path} is not a file that tdlab saved, or it is cut short or damaged."
        ) from None


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(f"{name}.npy") as member:
        while member.read(2**24):  # Its checksum is tested at its end, before NumPy sees any of it.
            pass
        member.seek(0)
        return np.lib.format.read_array(member, allow_pickle=False)


def _names(value: State, path: str = "") -> Iterator[tuple[int, str]]:
    if isinstance(value, np.ndarray):
        yield id(value), path[1:]
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _names(item, f"{path}/{key}")
    elif isinstance(value, list) and value and isinstance(value[0], (dict, np.ndarray)):
        yield from _names(dict(enumerate(value)), path)
