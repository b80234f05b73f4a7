"""Every basic method on the 4 x 4 gridworld."""

import tdlab as td
from tdlab.experiments.grid_lessons import Lesson, learn_lessons, show
from tdlab.experiments.report import Report
from tdlab.util.types import Option
from tdlab.views.grids import values_text


def run(report: Report) -> None:
    env, panels = td.make("gridworld"), report.panels(4, 2, width=3.9, height=3.3)
    assert env.grid is not None
    show(report, panels[0], env, td.solve(env), "Exact optimum")

    exact = td.evaluate(env, "random").v
    assert exact is not None
    report.say(f"Exact values of the random policy\n{values_text(env.grid, exact)}")
    seeds = range(report.seed, report.seed + report.count(200, 30))
    runs = [
        td.train(env, td.TD0(alpha=0.01), episodes=10_000, time_limit=100, seed=s) for s in seeds
    ]
    errors = sorted(abs(each.v - exact).max() for each in runs)
    show(report, panels[1], env, runs[0], "TD(0) of the random policy, then look-ahead")
    report.near("TD(0): median largest error", errors[len(errors) // 2], 1.06, 0.3)

    one_step: dict[str, Option] = {"alpha": 0.5, "epsilon": 0.01}
    lessons = {
        "Sarsa": Lesson(td.Sarsa(**one_step), 1000, 5, None, 0.96),
        "Q-learning": Lesson(td.QLearning(**one_step), 1000, 5, None, 0.99),
        "Expected Sarsa": Lesson(td.ExpectedSarsa(**one_step), 1000, 5, None, 0.97),
        "Actor-critic": Lesson(td.ActorCritic(alpha=0.5, beta=1), 1000, 5, None, 0.97),
        "Actor-critic, gradient": Lesson(
            td.ActorCritic(alpha=0.5, beta=1, actor="gradient"), 1000, 5, None, 0.56
        ),
    }
    learn_lessons(report, env, lessons, panels[2:])

    race = {
        "Monte Carlo": td.MonteCarlo(alpha=0.1, epsilon=0.1),
        "Sarsa": td.Sarsa(alpha=0.1, epsilon=0.1),
    }
    study = report.compare(env, race, episodes=5000, points=50, time_limit=100, measures="optimal")
    study.plot(measure="optimal", ax=panels[-1], log="x")
    shares = study.curves("optimal").query("episode == 1000")["mean"]
    report.increasing("TD needs fewer episodes: optimal after 1,000 (Monte Carlo, Sarsa)", *shares)
