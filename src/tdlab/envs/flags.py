"""Options that are on or off. Any text would count as on, so text is read for its meaning."""

import contextlib
import inspect
from collections.abc import Mapping

from tdlab.errors import TdlabError
from tdlab.util.types import Option

YES, NO = ("true", "yes", "y", "on", "1"), ("false", "no", "n", "off", "0")


def flag(name: str, value: object) -> bool:
    """Read true or false, in any usual spelling."""
    if not isinstance(value, str):
        return bool(value)
    if value.strip().lower() not in YES + NO:
        raise TdlabError(f"{name} must be true or false, not {value!r}.")
    return value.strip().lower() in YES


def with_flags(
    function: object, options: Mapping[str, Option], defaults: Mapping[str, Option] | None = None
) -> dict[str, Option]:
    """Read as flags the options that a function, or a class or its bases, declares as such."""
    flags = {name for name, value in (defaults or {}).items() if isinstance(value, bool)}
    for each in getattr(function, "__mro__", [function]):
        with contextlib.suppress(TypeError, ValueError):  # Not every callable has a signature.
            parameters = inspect.signature(each).parameters.values()
            flags.update(parameter.name for parameter in parameters if _is_flag(parameter))
    return {
        name: flag(name, value) if name in flags and isinstance(value, str) else value
        for name, value in options.items()
    }


def _is_flag(parameter: inspect.Parameter) -> bool:
    declared = inspect.formatannotation(parameter.annotation)
    return "str" not in declared and ("bool" in declared or isinstance(parameter.default, bool))
