"""The grade of a game as text."""

from tdlab.evaluation.games import GameGrade
from tdlab.util.layout import counted, figure, table
from tdlab.views.grade_text import estimate_text


def game_text(grade: GameGrade) -> str:
    return f"{table(_rows(grade))}\nVerdict: {grade.verdict}."


def _rows(grade: GameGrade) -> list[tuple[str, ...]]:
    """Return a column for each seat, with values in that seat's own terms."""

    def row(title: str, name: str) -> tuple[str, ...]:
        return title, *(figure(getattr(seat, name), 6) for seat in grade.seats)

    value = row(f"its own value (gamma {grade.gamma:g})", "value")
    if grade.exact:
        best = row("minimax value", "best_value"), row("the opponent gains", "exploitability")
        return [("against a best response", "as player 0", "as player 1"), value, *best]
    ranges = [estimate_text(s.value, *s.interval)[1] for s in grade.seats if s.interval]
    results = [row(name, name) for name in ("wins", "draws", "losses")]
    return [
        ("against a random opponent", "as player 0", "as player 1"),
        *results,
        value,
        ("95% interval", *ranges),
    ]


def game_verdict(grade: GameGrade) -> str:
    if not grade.exact:
        return _played(grade)
    positions = counted(grade.positions or 0, "position")
    faults = f"makes no mistake in any of {positions}"
    if grade.mistakes:
        faults = f"makes a mistake in {grade.mistakes:,} of {positions}"
    elif grade.loops:
        faults = "can go round in circles where it should win; try gamma < 1"
    unlimited = " with no time limit" if grade.time_limit else ""
    if not grade.optimal:
        gain = figure(grade.exploitability, 3)
        joint = "and" if grade.mistakes or grade.loops else "though to rounding"
        return f"a best response gains up to {gain}{unlimited}, {joint} it {faults}"
    if grade.mistakes or grade.loops:
        return f"a best response gains nothing from the start{unlimited}, but it {faults}"
    return f"optimal{unlimited}: it {faults}"


def _played(grade: GameGrade) -> str:
    losses = sum(seat.losses or 0 for seat in grade.seats)
    notes = [f"lost {losses:,} of {grade.episodes:,} games against a random opponent"]
    if unfinished := sum(seat.unfinished or 0 for seat in grade.seats):
        notes.append(f"{unfinished:,} were cut off, and count by their rewards until then")
    return "; ".join([*notes, "cannot tell what a better opponent would gain"])
