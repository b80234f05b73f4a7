"""Runs and studies of every kind, as saved files.

`python saved_cases.py FOLDER` writes them with whichever tdlab is installed, beside `expected.npz`:
what each run held, and what it held after `MORE` further steps. `fixtures/v1` is from 06d5b89.
"""

import sys
from pathlib import Path

import numpy as np

import tdlab as td

STEPS, MORE = 1237, 500
EPISODIC = """ActorCritic ActorCriticLambda DoubleQLearning DynaQ ExpectedSarsa MonteCarlo
MonteCarloPrediction NStepExpectedSarsa NStepSarsa NStepTD PrioritisedSweeping QLambda QLearning
Sarsa SarsaLambda TD0 TDLambda TreeBackup TrueOnlineSarsaLambda TrueOnlineTDLambda""".split()  # noqa: SIM905
FIXED = {"alpha": 0.3, "epsilon": 0.2}


class Remembering(td.ControlMethod):
    bonus: float = 0.5

    def setup(self, task):
        self.tries, self.seen = task.action_values(), task.state_values()
        self.recent, self.total, self.count = np.zeros(3), 0.0, 0

    def learn(self, s, a, r, s2, terminated):
        self.tries[s, a] += 1
        self.seen[s] += 1
        self.recent[self.count % 3] = r
        self.total, self.count = self.total + r, self.count + 1
        r += self.bonus / self.tries[s, a] + self.recent[0] / self.seen[s] + 1e-4 * self.total
        target = r if terminated else r + self.gamma * self.q.max(s2)
        self.q[s, a] += self.alpha * (target - self.q[s, a])


def wander(x, a, rng):
    return x + rng.integers(-9, 10) + a, -abs(x) / 100, False


def drift(x, a, rng):
    return rng.random(), x + (a == (x > 0.5)), False


def wear(machine, action, rng):
    worn = action == "run" and (machine == "worn" or rng.random() < 0.3)
    return "worn" if worn else "good", float(machine == "good") - (action == "repair"), False


def outcomes(machine, action):
    if action == "repair":
        return [(1.0, "good", -5)]
    return [(0.9, "good", 10), (0.1, "worn", 10)] if machine == "good" else [(1.0, "worn", 2)]


def grid():
    return td.make("cliff", slip=0.1, gamma=0.95, time_limit=40)


def growing():
    return td.simulator(
        wander, start=0, actions=range(3), allowed=lambda x, a: a != x % 3, time_limit=50
    )


def car():
    return td.make("MountainCar-v0", tiles=4, tilings=4)


def modelled():
    return td.MDP.from_outcomes(outcomes, start="good", actions=["run", "repair"], gamma=0.9)


# Each case gives an environment, a method, and any other arguments of `train`.
RUNS = {
    **{name: lambda name=name: (grid(), getattr(td, name)()) for name in EPISODIC},
    "DifferentialQLearning": lambda: ("access-control", td.DifferentialQLearning()),
    "DifferentialSarsa": lambda: ("access-control", td.DifferentialSarsa()),
    "softmax": lambda: (grid(), td.ExpectedSarsa(temperature=td.Visits(2, 0.1))),
    "tables-as-settings": lambda: (
        "gridworld",
        td.TD0(policy=np.tile([0.4, 0.3, 0.2, 0.1], (16, 1)), initial=np.arange(16.0)),
    ),
    "mean-return": lambda: (grid(), td.Sarsa(**FIXED), {"stop": td.MeanReturn(5, 100)}),
    "random-starts": lambda: ("windy", td.Sarsa(**FIXED), {"starts": "random", "time_limit": 9}),
    "plain-python": lambda: (grid(), td.QLearning(**FIXED), {"compiled": False}),
    "many-actions": lambda: (td.make("gambler", goal=30), td.QLearning()),
    "masked": lambda: ("Taxi-v4", td.QLearning()),
    "blackjack": lambda: ("Blackjack-v1", td.QLearning()),
    "labels": lambda: (modelled(), td.QLearning()),
    "table": lambda: (td.make(Path(__file__).parents[1] / "examples/machine.csv"), td.QLearning()),
    "bins": lambda: (td.make("CartPole-v1", bins=(1, 1, 6, 3), nearest=True), td.QLearning()),
    "edges": lambda: (td.make("Pendulum-v1", edges=[[0], [0], [-1, 1]]), td.QLearning()),
    "acrobot": lambda: (td.make("Acrobot-v1", bins=2), td.QLearning()),
    "tiles": lambda: (car(), td.SarsaLambda()),
    "tiles-monte-carlo": lambda: (car(), td.MonteCarlo()),
    "tiles-actor-critic": lambda: (car(), td.ActorCritic()),
    "tiles-masked": lambda: (
        td.simulator(
            drift,
            start=0.5,
            actions=[0, 1, 2],
            allowed=lambda x, a: a < 2 or x < 0.5,
            bounds=(0, 1),
        ),
        td.NStepSarsa(),
    ),
    "growing": lambda: (growing(), td.SarsaLambda()),
    "growing-model": lambda: (growing(), td.PrioritisedSweeping()),
    "live": lambda: (td.make("Taxi-v4", live=True), td.QLearning()),
    "live-labels": lambda: (
        td.simulator(wear, start="good", actions=["run", "repair"], compiled=False, time_limit=30),
        td.QLearning(),
    ),
    "own-method": lambda: (grid(), Remembering(bonus=td.Linear(1, 0, steps=1500))),
}

STUDIES = {
    "study-control": lambda: ("cliff", [td.Sarsa(**FIXED), td.QLearning(**FIXED)]),
    "study-prediction": lambda: ("random-walk", [td.TD0(alpha=0.1)]),
    "study-roll-outs": lambda: (td.make("CartPole-v1", bins=(1, 1, 6, 3)), [td.QLearning(**FIXED)]),
}
STUDY_SIZE = {"runs": 6, "episodes": 20, "seed": 0}


def arguments(name):
    env, method, *more = RUNS[name]()
    return td.make(env), method, {"steps": STEPS, "seed": 3} | dict(*more)


def contents(run):
    """Return the run's public tables and counts."""
    found = {name: getattr(run, name) for name in ("q", "v", "preferences", "visits", "returns")}
    found["counts"] = [run.steps, run.episodes, run.cut_offs]
    if run.states is None:
        is_car = len(run.actions) == 3 and run.env.name == "MountainCar-v0"
        probes = [[x, 0.0] for x in (-0.6, -0.5, -0.4)] if is_car else [0.2, 0.4]
        found["values"] = [run.values(probe) for probe in probes]
    return {name: value for name, value in found.items() if value is not None}


def write(folder):
    expected = {}
    for name in RUNS:
        env, method, options = arguments(name)
        run = td.train(env, method, save=folder / f"{name}.tdlab", **options)
        for stage, each in {"saved": run, "resumed": run.resume(steps=MORE)}.items():
            expected |= {f"{name}/{stage}/{k}": v for k, v in contents(each).items()}
    for name, case in STUDIES.items():
        study = td.compare(*case(), save=folder / f"{name}.tdlab", **STUDY_SIZE)
        expected[name] = study.to_frame()[["steps", "mean_return", "value"]].to_numpy()
    np.savez_compressed(folder / "expected.npz", **expected)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
