"""Numbers as people and spreadsheets write them.

Each cell has a style, which says what it shows of the decimal mark. A cell such as 1,200 shows
nothing, and the table's other numbers settle it.
"""

import re
from collections.abc import Callable
from fractions import Fraction

import numpy as np
import pandas as pd

from tdlab.sheets.sheet import MISSING, Sheet
from tdlab.util.types import Array

WHOLE, POINT, COMMA, POINT_OR_THOUSANDS, COMMA_OR_THOUSANDS, BARE_POINT = range(6)
DECIMAL, UNSURE = {".": POINT, ",": COMMA}, {".": POINT_OR_THOUSANDS, ",": COMMA_OR_THOUSANDS}
NAMES = {".": "point", ",": "comma"}
# The typographic minus and apostrophe, and the full-width forms of East Asian keyboards.
PLAIN = {0x2212: "-", 0x2019: "'"} | {code + 0xFEE0: chr(code) for code in range(33, 127)}
THOUSANDS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
CURRENCY = re.compile(r" ?((?:[A-Z]{1,2})?\$|[€£¥₹₩₽]|USD|EUR|GBP|CHF|JPY|INR|CAD|AUD) ?")
TIME_SPAN = re.compile(r"\d:\d\d|\d days?\b")
IN_UNITS = (
    " Give a time as a number, in the unit that gamma or the average is for. For hours, divide by "
    "pd.Timedelta(hours=1), or multiply a spreadsheet's cell by 24."
)
WRITTEN = re.compile(
    r"""(?P<sign>[+-]?)\ ?(
        ((?P<units>\d{1,18})\ )?(?P<fraction>\d{1,18}\ ?/\ ?[1-9]\d{0,18})
        | (?P<whole>\d{1,18} | [1-9]\d{0,2}(?P<group>[.,'\ ])(\d{2,3}(?P=group)){0,4}\d{3})
          ((?P<mark>[.,])(?P<decimals>\d{1,18}))?
    )(?P<percent>\ ?%)?""",
    re.VERBOSE,
)


def sql_for_style(text: str, is_typed: bool) -> str:
    """Return the expression for the style of a number that DuckDB can read.

    A source that `is_typed` holds real numbers too, and their points say nothing of its text.
    """
    point = WHOLE if is_typed else POINT
    unsure = f"regexp_full_match({text}, '{THOUSANDS}')"
    return (
        f"(CASE WHEN contains({text}, ',') THEN if({unsure}, {COMMA_OR_THOUSANDS}, {COMMA}) "
        f"WHEN {text} LIKE '%.___' THEN if({unsure}, {BARE_POINT}, {point}) "
        f"WHEN contains({text}, '.') THEN {point} ELSE {WHOLE} END)::TINYINT"
    )


def mend_numbers(
    table: Sheet, column: str, texts: Array, may_be_blank: bool
) -> tuple[Array, Array]:
    """Read what DuckDB could not. Return those rows, and their styles."""
    values = table.columns[column].copy()
    rows = np.flatnonzero(~np.isfinite(values))
    codes, distinct = pd.factorize(texts[rows])
    numbers, styles = np.array([_written(text) for text in distinct]).T
    excused = np.array([may_be_blank and text in MISSING for text in distinct])
    values[rows] = numbers[codes]
    wrong = np.isnan(values)
    wrong[rows[excused[codes]]] = False
    if wrong.any():
        text = texts[wrong.argmax()]
        problem = f"{text!r} is not a finite number." if text else "the cell is empty."
        table.refuse(wrong, column, problem + IN_UNITS * bool(TIME_SPAN.search(text)))
    if len(signs := sorted(set(CURRENCY.findall("\n".join(distinct))))) > 1:
        other = pd.Series(texts).str.contains(signs[1], regex=False).to_numpy()
        table.refuse(other, column, f"it has both {signs[0]} and {signs[1]}. Use one currency.")
    if any(distinct[excused]):
        table.marks_gaps.add(column)
    table.columns[column] = values
    return rows, styles[codes]


def _written(text: str) -> tuple[float, int]:
    """Return a number and its style. An unsure mark is read as the decimal one for now."""
    text = " ".join(text.translate(PLAIN).split())
    text, priced = CURRENCY.subn("", text, count=1)
    if priced and text == "-":  # An accountant's zero.
        return 0.0, WHOLE
    match = WRITTEN.fullmatch(re.sub(r"^\( ?(.*?) ?\)$|^(.*)-$", r"-\1\2", text))
    if not match or (match["group"] and match["group"] == match["mark"]):
        return np.nan, WHOLE
    if match["fraction"]:
        size, style = int(match["units"] or 0) + Fraction(match["fraction"].replace(" ", "")), WHOLE
    else:
        size = Fraction(f"{re.sub('[^0-9]', '', match['whole'])}.{match['decimals'] or 0}")
        style = DECIMAL.get(match["mark"], {",": POINT, ".": COMMA}.get(match["group"], WHOLE))
        if re.fullmatch(THOUSANDS, "".join(filter(None, match.group("whole", "mark", "decimals")))):
            style = UNSURE[match["mark"]]
    size /= 100 if match["percent"] else 1
    return float(-size if match["sign"] == "-" else size), style


def settle_marks(
    table: Sheet, styles: dict[str, Array], texts: Callable[[str], Array], decimal: str | None
) -> None:
    """Find the decimal mark, and read the other as thousands. Refuse if the table cannot say."""

    def refuse(style: int, problem: str) -> None:
        for column, each in styles.items():
            if (wrong := each == style).any():
                table.refuse(wrong, column, f"{texts(column)[wrong.argmax()]!r} {problem}")

    def has(style: int) -> bool:
        return any(style in each for each in styles.values())

    # Where commas separate cells, or no cell is a whole number, a plain 1.200 is 1.2.
    for each in styles.values():
        is_odd = table.separator == ";" or (table.separator in ("\t", "|") and WHOLE in each)
        each[each == BARE_POINT] = (
            POINT_OR_THOUSANDS if is_odd or (decimal and table.separator) else POINT
        )
    decimal = decimal or next((mark for mark, style in DECIMAL.items() if has(style)), None)
    if decimal is None:
        advice = "Give the decimal mark, as decimal='.' or ',' (--decimal)."
        for mark, style in UNSURE.items():
            refuse(style, f"could have a decimal or a thousands {NAMES[mark]}. {advice}")
        return
    (mark,) = DECIMAL.keys() - {decimal}
    refuse(DECIMAL[mark], f"has a decimal {NAMES[mark]}, but other numbers have {NAMES[decimal]}s.")
    for column, each in styles.items():
        if (rows := each == UNSURE[mark]).any():
            values = table.columns[column]
            table.columns[column] = np.where(rows, (values * 1000).round(6), values)
            table.notes.append(f"In {table.used[column]!r}, a {NAMES[mark]} marks thousands.")
