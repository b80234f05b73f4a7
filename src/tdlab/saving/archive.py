"""The saved-file format: a zip of NumPy arrays and one JSON header, with no pickle."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tdlab.errors import TdlabError
from tdlab.util.output import replacing, writable
from tdlab.util.types import Array, FilePath

FORMAT, VERSION = "tdlab", 1
HEADER = "header.json"
MAX_BYTES = 16 * 2**30
CHECKPOINT_SECONDS = 10.0
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, MemoryError)


def write_archive(
    path: FilePath, kind: str, header: dict[str, Any], arrays: Mapping[str, Array]
) -> None:
    earlier_header(path)
    with (
        replacing(path) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        stamp = {"format": FORMAT, "version": VERSION, "kind": kind}
        archive.writestr(HEADER, json.dumps(stamp | header, default=lambda value: value.tolist()))
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read_archive(
    path: FilePath, with_arrays: bool = True
) -> tuple[dict[str, Any], dict[str, Array]]:
    try:
        with zipfile.ZipFile(Path(path).expanduser()) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise TdlabError(f"{path} unpacks to more than the limit of {MAX_BYTES >> 30} GiB.")
            header = json.loads(archive.read(HEADER))
            if not isinstance(header, dict) or header["format"] != FORMAT:
                raise KeyError(FORMAT)
            if header["version"] != VERSION:
                raise TdlabError(
                    f"{path} has format version {header['version']!r}, which is newer than this "
                    f"tdlab reads ({VERSION}). Upgrade tdlab."
                )
            names = [name for name in archive.namelist() if with_arrays and name.endswith(".npy")]
            return header, {
                name.removesuffix(".npy"): np.lib.format.read_array(
                    archive.open(name), allow_pickle=False
                )
                for name in names
            }
    except TdlabError:
        raise
    except OSError as error:
        raise TdlabError(f"Cannot read {path}: {error.strerror}.") from None
    except DAMAGE:
        raise TdlabError(
            f"{path} is not a file that tdlab saved, or it is cut short or damaged."
        ) from None


def earlier_header(path: FilePath) -> dict[str, Any] | None:
    """Check that a path can be saved to, and return the header of what it holds now."""
    target = writable(path)
    if not target.exists() or not target.stat().st_size:
        return None
    try:
        return read_archive(target, with_arrays=False)[0]
    except TdlabError as error:
        raise TdlabError(f"Will not overwrite it: {error}") from None
