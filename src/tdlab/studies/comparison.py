"""`compare`: many seeds of several methods."""

import contextlib
import dataclasses
import itertools
import sys
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import TypeAlias

import numpy as np

from tdlab.core.driver import LANES, Batch, Driver
from tdlab.core.policy import PolicyLike
from tdlab.core.random import checked_seed, seeds_for_runs
from tdlab.core.stopping import StopRule
from tdlab.envs.horizon import EndValues, checked_horizon, final_rewards, lasting, with_horizon
from tdlab.envs.observed import Observed
from tdlab.envs.sources import Source, make
from tdlab.errors import TdlabError
from tdlab.evaluation.evaluate import warm_up_for
from tdlab.evaluation.playing import MAX_ROLL_OUTS, WARM_UP, FixedPolicy, first_warm_up
from tdlab.jit.frames import has_users_code
from tdlab.methods.base import Method
from tdlab.methods.catalogue import MethodLike, as_method
from tdlab.methods.support.notation import format_setting
from tdlab.saving.checkpoints import Checkpoints, attach
from tdlab.studies import workers as pool
from tdlab.studies.arms import Arm
from tdlab.studies.fixed import FixedEntry, is_policy
from tdlab.studies.measures import CURVES, OWN, key_of, reader, recorded
from tdlab.studies.resuming import earlier_study, other_problem, study_identity, why_not_the_same
from tdlab.studies.study import Origin, Study
from tdlab.studies.trials import PENDING, Trial
from tdlab.training.plan import Plan, plan_run
from tdlab.training.replay import check_against_python
from tdlab.training.workers import Workers
from tdlab.util import progress
from tdlab.util.checks import one_of, whole
from tdlab.util.types import Array, FilePath, Label, Option

MAX_RUNS = 10_000_000
MAX_CURVE_CELLS, DEFAULT_CURVE_CELLS = 500_000_000, 10_000_000
# With no budget given, a study's runs get this share of what `train` would use.
DEFAULT_SHARE = 0.01
STEPS_PER_TASK, ASSUMED_EPISODE = 20_000_000, 50
# Without a model, an entry plays about so many episodes in all; or the fewest, where they are slow.
PLAYED_EPISODES, FEWEST_PLAYED = 2000, 200
Entry: TypeAlias = MethodLike | PolicyLike
Methods: TypeAlias = Entry | Iterable[Entry] | Mapping[Label, Entry]


def compare(
    env: Source,
    methods: Methods,
    *,
    runs: int = 100,
    episodes: int | None = None,
    steps: int | None = None,
    gamma: float | None = None,
    average: bool = False,
    horizon: int | None = None,
    end_values: EndValues = None,
    starts: str | None = None,
    time_limit: int | None = None,
    stop: StopRule | None = None,
    seed: int | None = None,
    points: int | None = None,
    measures: str | Sequence[str] = (),
    grid: Mapping[str, Iterable[Option]] | None = None,
    roll_outs: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    save: FilePath | None = None,
    compiled: bool = True,
) -> Study:
    """Train and grade each method on the same `runs` seeds, beside any fixed policies.

    `methods` is a list, or a dict whose keys label them. An entry may be any policy that
    `td.evaluate` takes, and all are played on common random numbers. Among policies alone,
    `episodes` is the number that each plays in all. A `horizon` and `end_values` hold for all.

    Curves have at most `points` points. Those of `measures`, as `Study.curves` names them, are
    recorded at once, and any other when it is asked for. For a `grid` of settings, see `sweep`.
    Without a model, each final policy is graded over `roll_outs` episodes (by default 20, and
    fewer beyond 100 runs). The work goes to all cores, to any `executor`, or to the Dask
    `scheduler` at an address; the results are the same. With `save`, it is written there as it
    goes, and the same call picks up where it stopped. An error carries the work as `.study`.
    """
    checkpoints = None if save is None else Checkpoints(save, "study")
    earlier = checkpoints and earlier_study(checkpoints)
    if seed is None and earlier and earlier.interrupted:
        seed = earlier.seed
    seed, env, labelled = checked_seed(seed), make(env, gamma=gamma), labelled_entries(methods)
    labelled = labelled if grid is None else _crossed(labelled, grid)
    measures = [measures] if isinstance(measures, str) else measures
    env.require_one_player("A study", "Train each method, and compare the runs' grades.")
    runs = whole("runs", runs, 1, MAX_RUNS // len(labelled))
    methods_of = {label: each for label, each in labelled.items() if isinstance(each, Method)}
    if methods_of.keys() != labelled.keys():  # All must be measured alike.
        average = average or any(method._average for method in methods_of.values())
    training: dict[str, Option] = {
        "steps": steps,
        "starts": starts,
        "time_limit": time_limit,
        "stop": stop,
    }
    _check_options(bool(methods_of), training | {"points": points, "measures": measures or None})
    horizon = checked_horizon(horizon, average, gamma)
    final = final_rewards(env, end_values, horizon)
    staged = with_horizon(env, horizon, final) if methods_of else env
    training |= {"episodes": episodes, "average": average, "compiled": compiled}
    plans = {
        label: plan_run(staged, method, **training, share=DEFAULT_SHARE)
        for label, method in methods_of.items()
    }
    if plans:  # A costly method has a smaller default budget, and all must have the same.
        least = min((plan.budget for plan in plans.values()), key=lambda budget: budget.steps or 0)
        plans = {label: dataclasses.replace(plan, budget=least) for label, plan in plans.items()}
    with progress.waiting("Evaluating"):
        fixed = {
            label: FixedEntry(lasting(env, final), each, horizon, average, seed, final)
            for label, each in labelled.items()
            if not isinstance(each, Method)
        }
        needed = [_warm_up(plan, seed) for plan in plans.values()]
        warm_up = max(needed + [entry.warm_up for entry in fixed.values()])
    marks = np.zeros(0, np.int64)
    if plans:
        budget = next(iter(plans.values())).budget
        marks = _marks(budget.episodes, budget.steps, points, runs * len(labelled))
    elif all(entry.exact for entry in fixed.values()):
        runs = 1
    elif episodes is not None:
        if roll_outs is not None:
            raise TdlabError(
                "For fixed policies, give episodes in all or roll_outs a run, not both."
            )
        runs = min(runs, episodes := whole("episodes", episodes, 1, MAX_ROLL_OUTS))
        roll_outs = -(-episodes // runs)
    if roll_outs is None:
        total = PLAYED_EPISODES * WARM_UP // max(warm_up, WARM_UP) if plans or not env.live else 0
        roll_outs = min(20, -(-max(total, FEWEST_PLAYED) // runs))
    roll_outs, seeds = whole("roll_outs", roll_outs, 1, 100_000), seeds_for_runs(seed, runs)
    trials = {label: Trial(plan, marks, roll_outs, warm_up) for label, plan in plans.items()}
    with progress.waiting("Evaluating"):
        trials = _recording(trials, measures)
        arms = {
            label: Arm.planned(trials[label], runs)
            if label in trials
            else fixed[label].arm(seeds, len(marks), roll_outs, warm_up, compiled)
            for label in labelled
        }
    study = Study(seed, seeds, marks, arms, swept=list(grid or ()))
    if checkpoints:
        study.identity = study_identity(env, list(trials.values()))
    if checkpoints and earlier:
        if not (why := why_not_the_same(earlier, study, list(trials.values()))):
            earlier.arms |= {label: arms[label] for label in fixed}  # They may have been edited.
            earlier.identity, earlier.swept, study = study.identity, study.swept, earlier
        elif earlier.interrupted:
            raise TdlabError(
                f"{checkpoints.draft} holds other unfinished work: {why}. Repeat its call, or "
                "delete it."
            )
        elif why := other_problem(earlier, env):
            raise TdlabError(
                f"{checkpoints.path} holds a finished study of another problem: {why}. Choose "
                "another path, or delete it."
            )
    learners = {label: plan.method for label, plan in plans.items()}
    study.origin = Origin(env, learners, workers, end_values)
    if was_unfinished := study.interrupted:
        with Workers(workers, executor, scheduler).connected() as where:
            _fill(study, list(trials.values()), *where, checkpoints)
    has_more = not study.interrupted and study.record(*measures)
    if checkpoints and (has_more or (fixed and not was_unfinished)):
        checkpoints.finally_save(study, "study")
    return study


def _check_options(has_methods: bool, training: dict[str, Option]) -> None:
    for name in (name for name in training if training[name] is not None and not has_methods):
        raise TdlabError(
            f"{name} is for training, and these are all fixed policies. To set how much they "
            "play, give episodes or horizon."
        )


def _crossed(
    entries: dict[str, Method | PolicyLike], grid: Mapping[str, Iterable[Option]]
) -> dict[str, Method | PolicyLike]:
    """Replace each method by one for each combination of settings."""
    choices = {
        name: list(each) if isinstance(each, Iterable) and not isinstance(each, str) else []
        for name, each in (grid.items() if isinstance(grid, Mapping) else ())
    }
    fixed = {label: each for label, each in entries.items() if not isinstance(each, Method)}
    if not choices or not all(choices.values()) or len(fixed) == len(entries):
        raise TdlabError(f"Give a method and a grid like {{'alpha': [0.1, 0.5]}}, not {grid!r}.")
    crossed: dict[str, Method | PolicyLike] = {}
    for (label, method), *values in itertools.product(entries.items(), *choices.values()):
        if isinstance(method, Method):
            chosen = dict(zip(choices, values, strict=True))
            words = (f"{name}={format_setting(value)}" for name, value in chosen.items())
            crossed[", ".join([label, *words])] = Method.replace(method, **chosen)
    return crossed | fixed


def _recording(trials: dict[str, Trial], measures: Sequence[str]) -> dict[str, Trial]:
    """A number of a rule's own is recorded for the methods that keep it."""
    keys = {key_of(measure) for measure in measures} - {"returns", "lengths"}
    if not keys:
        return trials
    kept = {label: {*CURVES.values(), *recorded(trial.plan)} for label, trial in trials.items()}
    known = set().union(*kept.values())
    for key in keys - known:
        own = sorted(each.removeprefix(OWN) for each in known if each.startswith(OWN))
        one_of("measure", key.removeprefix(OWN), [*(() if key in measures else CURVES), *own])
    for label, trial in trials.items():
        trials[label] = dataclasses.replace(trial, extra=tuple(keys & kept[label]))
        for key in trials[label].extra:  # Refuse what cannot be measured before any run.
            reader(key, trial.plan, trial.evaluator)
    return trials


def _warm_up(plan: Plan, seed: int) -> int:
    """Find it for a method on the policy that one more run learns."""
    if not plan.method._average or not isinstance(plan.env, Observed):
        return 0
    try:
        with Driver(plan.loop(seed), plan.compiled) as driver:
            driver.finish()
        loop = driver.loop
        learned = FixedPolicy(loop.actor.estimates().ranking, None, plan.env.encoder(loop.world))
        return warm_up_for(plan.env, learned, seed)[0]
    except Exception:  # The study's own runs report what goes wrong.
        return first_warm_up(plan.env)


def labelled_entries(methods: Methods) -> dict[str, Method | PolicyLike]:
    """Return the methods and policies of a study by their labels."""

    def entry(given: Option) -> Method | PolicyLike:
        return given if is_policy(given) else as_method(given)

    def name(each: Option) -> str:
        return each if isinstance(each, str) else getattr(each, "__name__", type(each).__name__)

    if isinstance(methods, Mapping):
        labelled = {str(label): entry(method) for label, method in methods.items()}
        if len(labelled) < len(methods):
            raise TdlabError(f"Two of the labels {list(methods)} read the same.")
    else:
        is_one = isinstance(methods, (str, np.ndarray)) or not isinstance(methods, Iterable)
        listed = [entry(method) for method in ([methods] if is_one else methods)]  # type: ignore[union-attr]
        names, labelled = Counter(map(name, listed)), {}
        for each in listed:
            is_twin = names[name(each)] > 1 and isinstance(each, Method)
            label = repr(each) if is_twin else name(each)
            labelled[f"{label} #{len(labelled) + 1}" if label in labelled else label] = each
    if not labelled:
        raise TdlabError("Give at least one method to compare.")
    return labelled


def _marks(episodes: int | None, steps: int | None, points: int | None, runs: int) -> Array:
    total = episodes or steps or 1
    if points is None:
        points = min(1000 if episodes else 100, max(10, DEFAULT_CURVE_CELLS // runs))
    width = -(-total // whole("points", points, 1, min(2**20, MAX_CURVE_CELLS // runs)))
    return np.minimum(np.arange(width, total + width, width), total)


def _fill(
    study: Study,
    trials: Sequence[Trial],
    workers: int,
    executor: Executor | None,
    checkpoints: Checkpoints | None,
) -> None:
    """Do the runs that are still pending."""
    arms, plan = [study.arms[label] for label in study.learners], trials[0].plan
    # Saved work goes on with the curves that it began with.
    trials = [dataclasses.replace(t, extra=arm.extra) for t, arm in zip(trials, arms, strict=True)]
    todo = [np.flatnonzero(arm.results["status"] == PENDING) for arm in arms]
    total = sum(map(len, todo))
    batched = trials[0].can_batch
    steps = plan.budget.steps or (plan.budget.episodes or 1) * ASSUMED_EPISODE
    pieces_wanted = 1 if batched and workers == 1 else 8 * workers
    size = min(STEPS_PER_TASK // (steps if batched else 200 * steps), -(-total // pieces_wanted))
    size = max(size // LANES * LANES, LANES if batched and total >= LANES * workers else 1)
    pieces = [
        (m, rows[i : i + size]) for m, rows in enumerate(todo) for i in range(0, len(rows), size)
    ]
    for trial in trials if batched else ():
        if has_users_code(prototype := trial.prototype()):
            check_against_python(trial.plan, int(study.seeds[0]), Driver(trial.plan.loop(0)))
        if executor is None:  # Here it can say that it is compiling.
            Batch(prototype, study.seeds[:1])

    tasks = [(trials[m], study.seeds[rows]) for m, rows in pieces]
    started = time.perf_counter()
    done, before = 0, study.seconds
    try:
        with (
            progress.bar("Comparing") as report,
            contextlib.closing(pool.completed(tasks, workers, executor)) as outcomes,
        ):
            for number, (results, messages) in outcomes:
                m, rows = pieces[number]
                arms[m].enter(rows, results, messages)
                done += len(rows)
                study.seconds = before + time.perf_counter() - started
                report(done / total)
                if checkpoints:
                    checkpoints.now_and_then(lambda: study)
    except KeyboardInterrupt:
        print(f"Interrupted after {done:,} of {total:,} runs, which are kept.", file=sys.stderr)
    except Exception as error:
        if done:
            attach(error, "study", study)
        raise
    finally:
        if checkpoints and done:
            checkpoints.finally_save(study, "study")
