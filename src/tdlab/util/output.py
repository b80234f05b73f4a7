"""Writing files so that nothing is lost: checked early, and replaced only when complete."""

import contextlib
import json
import math
import os
import re
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from tdlab.errors import TdlabError
from tdlab.util.types import FilePath

if TYPE_CHECKING:
    import pandas as pd


PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
# A label that has the apostrophe already gets another, so that taking one off always restores it.
FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
POLICY_COLUMNS = {"step", "state", "action", "value", "visits", "count", "status", "monte_carlo"}
POLICY_COLUMNS |= {"policy_value", "best_action", "best_value", "few_visits", "margin", "near_tie"}
POLICY, RUNS, TRIALS = "a policy", "a study's runs", "a tuning's trials"


def writable(path: FilePath, suffixes: Sequence[str] = (), kind: str | None = None) -> Path:
    """Refuse a path that cannot be written, before the work that it would hold is done.

    With `kind`, such as POLICY, also refuse a file that holds anything else.
    """
    target = Path(path).expanduser()
    if suffixes and target.suffix.lower() not in suffixes:
        raise TdlabError(f"Cannot write {path}: the name must end in {', '.join(suffixes)}.")
    try:
        if target.exists() and not target.is_file():
            raise TdlabError(f"Cannot write {path}: it is a folder or a device, not a file.")
        if target.exists() and not os.access(target, os.W_OK):
            raise TdlabError(f"Cannot write {path}: it is read-only.")
        if kind is not None:
            _check_kind(target, kind, path)
        draft = _draft_of(target)
        draft.touch()
        draft.unlink()
    except OSError as error:
        raise TdlabError(f"Cannot write {path}: {error.strerror}.") from None
    return target


@contextlib.contextmanager
def replacing(path: FilePath, suffixes: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a path to write. It takes the place of `path` in one step, or not at all.

    Only a file of the same kind is replaced, so a slip of the name never costs a table or a run.
    """
    target = writable(path, suffixes).resolve()
    draft = _draft_of(target)
    try:
        draft.touch(target.stat().st_mode & 0o777 if target.exists() else 0o666)
        yield draft
        _check_kind(target, _kind_of(draft), path)
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(target)
    except OSError as error:
        raise TdlabError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)


def _check_kind(target: Path, kind: str, path: FilePath) -> None:
    if target.exists() and target.stat().st_size and _kind_of(target) != kind:
        raise TdlabError(
            f"Will not overwrite {path}: it holds something other than an earlier export of this "
            "kind. Choose another name, or delete it first."
        )


def _kind_of(path: Path) -> str:
    """Tell files apart by how they begin: a zip, JSON by its first key, a table by its header."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        line = file.readline(2**16).strip()
    if line.startswith("PK\x03\x04"):
        return "a saved file"
    if path.suffix.lower() in (*PICTURES, ".gif"):
        return "a picture"
    if line.startswith("{"):
        return line.partition(":")[0]
    names = set(re.split("[,;\t]", line.replace('"', "")))
    has_marks = names & {"near_tie", "few_visits"}  # Then the other columns are fields.
    if {"state", "value"} <= names and (has_marks or names <= POLICY_COLUMNS):
        return POLICY
    if {"method", "seed", "status"} <= names:
        return RUNS
    return TRIALS if {"runs", "best"} <= names else line


def _draft_of(target: Path) -> Path:
    return target.with_name(f".{target.stem[:100]}-{secrets.token_hex(4)}{target.suffix}")


def write_csv(frame: "pd.DataFrame", path: FilePath) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = frame.copy(deep=False)
    for name in frame.select_dtypes(exclude=["number", "bool"]):
        safe[name] = frame[name].map(_as_text, na_action="ignore").astype(object)
    safe.columns = safe.columns.map(_as_text)
    with replacing(path) as draft:
        safe.to_csv(draft, index=False, sep="\t" if draft.suffix.lower() == ".tsv" else ",")


def _as_text(label: object) -> str:
    text = str(label)
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def unescaped(text: str) -> str:
    """Take off the apostrophe that `write_csv` puts before a formula."""
    return text[1:] if text.startswith("'") and _as_text(text[1:]) == text else text


def strict_json(value: object) -> str:
    """Infinities and NaN, which JSON lacks, become null."""
    return json.dumps(_plain(value), allow_nan=False)


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray) and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, (np.ndarray, np.generic)):
        return _plain(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    return value if value is None or isinstance(value, (int, str)) else str(value)
