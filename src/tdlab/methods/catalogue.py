"""The built-in methods by name."""

import functools
import importlib
import pkgutil
import re
from typing import TypeAlias

import tdlab
from tdlab import methods
from tdlab.errors import TdlabError
from tdlab.methods.base import Method, has_rule, name_of
from tdlab.util.checks import one_of

# A method, its class, or its name on the command line.
MethodLike: TypeAlias = Method | type[Method] | str


@functools.cache
def builtin_methods() -> dict[str, type[Method]]:
    """Return the classes in this folder that have an update rule, and that tdlab exports."""
    found: dict[str, object] = {}
    for module in pkgutil.iter_modules(methods.__path__, f"{methods.__name__}."):
        found |= vars(importlib.import_module(module.name))
    classes = (found.get(name) for name in dir(tdlab))
    return {
        name_of(cls): cls
        for cls in classes
        if isinstance(cls, type) and issubclass(cls, Method) and has_rule(cls)
    }


def method_class(method: type[Method] | str) -> type[Method]:
    """Take a class, or its name in any case and with any separators."""
    if isinstance(method, type) and issubclass(method, Method):
        return method
    if not isinstance(method, str):
        raise TdlabError(f"Expected a method, such as td.QLearning(), not {method!r}.")
    known = builtin_methods()
    spellings = {name.replace("-", ""): name for name in known}
    letters = re.sub(r"[\W_]", "", method).lower().replace("ize", "ise")
    return known[one_of("method", spellings.get(letters, method), known)]


def as_method(method: MethodLike) -> Method:
    return method if isinstance(method, Method) else method_class(method)()
