"""The options that several commands share, as a command line gave them."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Given:
    """Filled from a command's parameters by name. The rest go to the command as arguments."""

    # The environment.
    source: str | None = None
    env: str | None = None
    options: list[str] | None = None
    gamma: float | None = None
    start: list[str] | None = None
    terminal: list[str] | None = None
    columns: list[str] | None = None
    exact_labels: bool = False
    changed: bool = False
    # The method.
    method: str | None = None
    methods: list[str] | None = None
    alpha: str | None = None
    epsilon: str | None = None
    beta: str | None = None
    temperature: str | None = None
    lam: str | None = None
    n: str | None = None
    planning: str | None = None
    settings: list[str] | None = None
    # Training and studies.
    episodes: float | None = None
    steps: float | None = None
    seconds: float | None = None
    starts: str | None = None
    time_limit: int | None = None
    streak: str | None = None
    mean: str | None = None
    seed: int | None = None
    plain: bool = False
    callback: str | None = None
    every: float | None = None
    runs: int | None = None
    workers: int | None = None
    scheduler: str | None = None
    copies: int | None = None
    # The output.
    json: bool = False
    plot: Path | None = None
    gif: Path | None = None
    csv: Path | None = None
    save: Path | None = None
    resume: Path | None = None

    def flags(self, *names: str) -> list[str]:
        """Return how those of these options that were given are spelled."""
        given = [name for name in names if getattr(self, name) is not getattr(Given, name)]
        return [SPELLINGS.get(name, f"--{name.replace('_', '-')}") for name in given]


SPELLINGS = {
    "options": "-o",
    "columns": "--column",
    "settings": "--set",
    "streak": "--stop-streak",
    "mean": "--stop-mean",
    "plain": "--no-compile",
}
