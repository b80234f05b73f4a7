"""CartPole in 18 buckets, until it balances 121 times in a row."""

import math
from typing import Any

import tdlab as td
from tdlab.experiments.report import Report
from tdlab.methods.base import name_of


def run(report: Report) -> None:
    bounds = [None, None, (-0.41888, 0.41888), (-math.radians(50), math.radians(50))]
    buckets = {"bins": (1, 1, 6, 3), "bounds": bounds, "nearest": True}
    env = td.make("CartPole-v1", time_limit=200, **buckets)
    schedules = {"alpha": td.Logarithmic(0.5, 0.1), "epsilon": td.Logarithmic(1.0, 0.01)}
    training: Any = {"episodes": 1000, "stop": td.Streak(121, at_least=200)}
    expected = [(td.Sarsa(**schedules), 0.96, 325), (td.QLearning(**schedules), 1.0, 293)]
    for axes, (method, share, median) in zip(report.panels(2), expected, strict=True):
        name = name_of(type(method))
        runs = report.compare(env, method, runs=report.count(200, 60), **training).to_frame()
        report.share(
            f"{name}: stops by its streak", runs["stopped_early"], share, expected_from=300
        )
        report.near(f"{name}: median episode of stopping", runs["episodes"].median(), median, 45)
        nearest = (runs["episodes"] - runs["episodes"].median()).abs().idxmin()
        typical = td.train(env, method, seed=int(runs["seed"][nearest]), **training)
        live = td.make(env.to_gymnasium(), live=True, **buckets)
        real = td.evaluate(live, typical, gamma=1, episodes=20)
        report.near(f"{name}: steps balanced in Gymnasium", real.value, 200, 5)
        typical.plot(measure="return", ax=axes, smooth=10)
        axes.set_title(f"{name}: the median run, which stops at episode {typical.episodes}")
        try:
            typical.animate(gif := report.path.with_name(f"cartpole-{name}.gif"))
            report.files.append(gif)
        except td.TdlabError as error:
            report.say(f"No animation of {name}. {error}")
