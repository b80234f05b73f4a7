"""Figure 4.3: the gambler's problem."""

import tdlab as td
from tdlab.experiments.report import Report


def run(report: Report) -> None:
    best, capital = td.solve("gambler"), range(1, 100)
    for held, expected in {25: 0.16, 50: 0.4, 75: 0.64, 99: 0.964333}.items():
        report.near(f"Chance of winning from {held}", best.v[held], expected, 1e-6)
    report.increasing("Never stakes nothing (0, least stake)", 0, min(map(best.act, capital)))

    values, stakes = report.panels(2)
    values.plot(capital, best.v[1:100])
    values.set(xlabel="capital", ylabel="chance of winning")
    ties = best.q[1:100] > best.v[1:100, None] - 1e-9
    rows, columns = ties.nonzero()
    stakes.bar(capital, ties.argmax(axis=1) + 1, label="smallest optimal stake")
    stakes.plot(rows + 1, columns + 1, ".", color="C1", markersize=3, label="all optimal stakes")
    stakes.set(xlabel="capital", ylabel="stake")
    stakes.legend(frameon=False)
