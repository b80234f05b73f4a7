"""What a command prints, and the files that it writes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from tdlab.cli import parsing
from tdlab.cli.options import Given
from tdlab.errors import TdlabError
from tdlab.util.output import strict_json
from tdlab.util.types import Option

WRITERS = {"plot": "plot", "csv": "to_csv", "gif": "animate", "html": "animate"}


class Result(Protocol):
    """What a call to the library returns."""

    def to_dict(self) -> Mapping[str, object]: ...


@dataclass
class Shown:
    """`writers` maps an output option to the function that writes its file."""

    text: Callable[[], str]
    data: Callable[[], Mapping[str, object]]
    writers: dict[str, Callable[..., object]] = field(default_factory=dict)
    interrupted: bool = False
    status: int = 0
    result: Option = None

    @classmethod
    def of(cls, result: Result) -> "Shown":
        """Show a result as it prints itself."""
        writers = {
            option: getattr(result, name)
            for option, name in WRITERS.items()
            if hasattr(result, name)
        }
        interrupted = getattr(result, "interrupted", False)
        return cls(result.__repr__, result.to_dict, writers, interrupted, result=result)

    def print(self, given: Given) -> None:
        """Print the text, or the JSON."""
        print(strict_json(self.data()) if given.json else self.text(), flush=True)

    def write(self, given: Given) -> None:
        """Write the files that were asked for. One that fails does not cost the others."""
        failures = []
        for option, write in self.writers.items():
            if path := getattr(given, option):
                try:
                    write(path, **parsing.drawing(given) if option == "plot" else {})
                except TdlabError as error:
                    failures.append(str(error))
        if failures:
            raise TdlabError("\n".join(failures))


def shipped(shown: Shown, given: Given) -> Shown:
    """Add the simple rule and the exported file, if they were asked for."""
    if not (given.simplify or given.export) or shown.interrupted:
        return shown
    if not hasattr(policy := shown.result, "export"):
        raise TdlabError("--simplify and --export need a policy, and that is a study.")
    text, data = shown.text, shown.data
    if given.simplify:
        options = {name: getattr(given, name) for name in ("tolerance", "branches")}
        try:
            policy = policy.simplify(**{k: v for k, v in options.items() if v is not None})
        except TdlabError as error:
            vars(error)["run"] = policy  # What was learned is still shown.
            raise
        shown.text = lambda: f"{text()}\n\n{policy!r}"
        shown.data = lambda: {**data(), "rule": policy.to_dict()}
    shown.writers["export"] = lambda path: policy.export(path, fallback=given.fallback)
    return shown
