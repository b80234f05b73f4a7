"""Settings as text, for command lines and saved files: `0.1`, `linear:1:0.1:over=0.5`."""

import ast
import dataclasses

from tdlab.errors import TdlabError
from tdlab.methods.support.schedules import SCHEDULES, Schedule, Visits
from tdlab.util.checks import one_of
from tdlab.util.types import Option

# The settings that have a flag of their own on the command line. Any other goes by --set.
FLAGS = ("alpha", "epsilon", "beta", "temperature", "lam", "n", "planning")
WORDS = {"true": True, "false": False, "none": None, "average": Visits(power=1.0)}
KINDS = {name.lower(): cls for name, cls in SCHEDULES.items()}


def parse_value(text: str) -> Option:
    """Read a Python literal, and take anything else as text."""
    text = text.strip()
    if text.lower() in ("true", "false", "none"):
        return WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text


def parse_setting(text: str) -> Option:
    kind, *parts = text.strip().lower().split(":")
    if not parts and kind not in KINDS:
        return WORDS.get(kind, parse_value(text))
    cls = KINDS[one_of("schedule", kind, KINDS)]
    named = dict(part.split("=", 1) for part in parts if "=" in part)
    try:
        return cls(
            *(parse_value(part) for part in parts if "=" not in part),
            **{name: parse_value(value) for name, value in named.items()},
        )
    except TypeError:
        options = "".join(f"[:{field.name}=...]" for field in dataclasses.fields(cls)[2:])
        raise TdlabError(f"Cannot read {text!r}. Write {kind}:START:END{options}.") from None


def format_setting(value: object) -> str:
    if not isinstance(value, Schedule):
        return str(value)
    name, _, arguments = repr(value).rstrip(")").partition("(")
    return ":".join([name.lower(), *arguments.split(", ")])
