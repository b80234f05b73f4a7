"""What an experiment fills in: text, checks against the expected results, and a figure."""

import itertools
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from matplotlib.axes import Axes

import tdlab as td
from tdlab.envs.sources import Source
from tdlab.studies.comparison import Methods
from tdlab.util.display import Display
from tdlab.util.layout import figure, printable, table
from tdlab.util.types import Array, Option
from tdlab.views.figures import finished, new_figure


class Check(NamedTuple):
    what: str
    measured: str
    expected: str
    passed: bool


@dataclass(repr=False)
class Report(Display):
    name: str
    title: str
    path: Path
    quick: bool
    seed: int
    texts: list[str] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(check.passed for check in self.checks)

    def count(self, full: int, quick: int) -> int:
        return quick if self.quick else full

    def compare(self, env: Source, methods: Methods, **options: Option) -> td.Study:
        study = td.compare(env, methods, seed=self.seed, **options)
        if study.interrupted:
            raise KeyboardInterrupt
        return study

    def say(self, text: str) -> None:
        self.texts.append(text)

    def near(self, what: str, measured: float, expected: float, within: float) -> None:
        wanted = f"{figure(expected, 7)} ± {within:.2g}"
        passed = bool(abs(measured - expected) <= within)
        self.checks.append(Check(what, figure(measured), wanted, passed))

    def share(self, what: str, hits: Array, expected: float, expected_from: int = 200) -> None:
        """The expected share is itself a sample. Allow four standard errors of the difference."""
        spread = min(max(expected, 0.02), 0.98)
        within = 4 * math.sqrt(spread * (1 - spread) * (1 / len(hits) + 1 / expected_from))
        passed = bool(abs(hits.mean() - expected) <= within)
        wanted = f"{expected:.0%} ± {within:.0%}"
        self.checks.append(Check(what, f"{hits.mean():.1%}", wanted, passed))

    def increasing(self, what: str, *values: float) -> None:
        shown = ", ".join(figure(value, 4) for value in values)
        passed = all(low < high for low, high in itertools.pairwise(values))
        self.checks.append(Check(what, shown, "increasing", passed))

    def panels(
        self, columns: int = 1, rows: int = 1, width: float = 5.5, height: float = 4.0
    ) -> list[Axes]:
        self._figure, axes = new_figure(columns, self.path, [width] * columns, rows, height)
        self._figure.suptitle(self.title.rstrip("."))
        return axes

    def save_figure(self) -> None:
        finished(self._figure, self.path)
        self.files.insert(0, self.path)

    def to_dict(self) -> dict[str, object]:
        return {
            "passed": self.passed,
            "checks": [c._asdict() for c in self.checks],
            "files": self.files,
        }

    def __repr__(self) -> str:
        rows = [
            ("ok" if c.passed else "WRONG", c.what, c.measured, c.expected) for c in self.checks
        ]
        checks = table([("", "", "measured", "expected"), *rows], left=2)
        files = printable(f"Wrote {', '.join(map(str, self.files))}")
        return "\n\n".join([f"== {self.name}: {self.title}", *self.texts, f"{checks}\n{files}"])
