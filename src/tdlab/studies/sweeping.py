"""`sweep`: a study of every combination of some settings."""

from collections.abc import Iterable, Mapping

from tdlab.envs.sources import Source
from tdlab.studies.comparison import Methods, compare
from tdlab.studies.study import Study
from tdlab.util.types import Option


def sweep(
    env: Source, methods: Methods, grid: Mapping[str, Iterable[Option]], **options: Option
) -> Study:
    """Run each method with every combination in `grid`, such as {"alpha": [0.1, 0.5], "n": [1, 4]}.

    The study's `plot` and `sensitivity` go along the grid's first setting. `options` are those of
    `compare`.
    """
    return compare(env, methods, grid=grid, **options)
