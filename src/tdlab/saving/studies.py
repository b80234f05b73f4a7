"""A study as a header and arrays, and back."""

from typing import Any

from tdlab.saving.archive import write_archive
from tdlab.studies.study import Arm, Study
from tdlab.util.types import Array, FilePath


def save_study(study: Study, path: FilePath) -> None:
    arms = [
        {"label": label, "settings": arm.settings, "known": arm.known, "messages": arm.messages}
        for label, arm in study.arms.items()
    ]
    header = {
        "seed": study.seed,
        "seconds": study.seconds,
        "identity": study.identity,
        "arms": arms,
    }
    arrays = {"seeds": study.seeds, "marks": study.marks}
    for i, arm in enumerate(study.arms.values()):
        arrays |= {f"{i}/{name}": column for name, column in arm.results.items()}
    write_archive(path, "study", header | {"unfinished": study.interrupted}, arrays)


def read_study(header: dict[str, Any], arrays: dict[str, Array]) -> "Study":
    arms = {}
    for i, arm in enumerate(header["arms"]):
        results = {k.partition("/")[2]: c for k, c in arrays.items() if k.startswith(f"{i}/")}
        messages = {int(row): text for row, text in arm["messages"].items()}
        arms[arm["label"]] = Arm(arm["settings"], arm["known"], results, messages)
    return Study(
        header["seed"],
        arrays["seeds"],
        arrays["marks"],
        arms,
        header["seconds"],
        header["identity"],
    )
