"""The numbers of a log's rows: what each paid, and how much each counts."""

import numpy as np

from tdlab.offline.order import within_episode
from tdlab.sheets.headers import how_to_ignore
from tdlab.sheets.sheet import Sheet
from tdlab.util.checks import number
from tdlab.util.layout import counted

MAX_COUNT = 1e15


def check_counts(table: Sheet) -> None:
    """Check any counts and weights, and note what they are taken to mean."""
    given = table.columns
    if "count" in given:
        count = given["count"]
        wrong = (count < 0) | (count % 1 != 0) | (count.cumsum() > MAX_COUNT)
        problem = "counts are whole numbers from 0, up to 1e15 in all. For relative weights, pass"
        table.refuse(wrong, "count", f"{problem} columns={{'weight': ...}}.")
        if "next_state" not in given:
            varies = within_episode(table) & (np.diff(count) != 0)
            problem = "the count changes within an episode, so add a next_state column."
            table.refuse(varies, "count", f"{problem} {how_to_ignore(table.used['count'])}")
        table.notes.append(f"Each row stands for as many steps as {table.used['count']!r} says.")
    if "weight" in given:
        table.refuse(given["weight"] < 0, "weight", "a weight cannot be negative.")
        table.notes.append(
            f"Rows are weighted by {table.used['weight']!r}. If it counts steps, name it as count."
        )


def fill_rewards(table: Sheet, blank_reward: float | None) -> None:
    """A log that never writes a reward of 0 leaves it blank. In any other, a blank is a gap."""
    reward = table.columns["reward"]
    blank, value = np.isnan(reward), number("blank_reward", blank_reward or 0)
    if blank_reward is None and (0 in reward or "reward" in table.marks_gaps or blank.all()):
        problem = "the cell is empty, or marks a gap. If such steps paid 0, pass blank_reward=0"
        table.refuse(blank, "reward", f"{problem} (--blank-reward 0).")
    if blank.any():
        table.columns["reward"] = np.where(blank, value, reward)
        table.notes.append(
            f"Blank rewards were read as {value:g}: {counted(int(blank.sum()), 'row')}."
        )
