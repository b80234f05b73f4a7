"""The built-in methods by name."""

import re
from typing import Any

import tdlab
from tdlab.errors import TdlabError
from tdlab.methods.base import Method
from tdlab.util.checks import one_of


def builtin_methods() -> dict[str, type[Method]]:
    """Return the public classes that have an update rule. Listing one in the stub adds it here."""
    public = (getattr(tdlab, name) for name in dir(tdlab) if name[0].isupper())
    classes = [cls for cls in public if issubclass(cls, Method) and cls.learn is not Method.learn]
    return {cls.name(): cls for cls in classes}


def method_class(method: Any) -> type[Method]:
    """Take a class, or its name in any case and with any separators."""
    if isinstance(method, type) and issubclass(method, Method):
        return method
    if not isinstance(method, str):
        raise TdlabError(f"Expected a method, such as td.QLearning(), not {method!r}.")
    known = builtin_methods()
    spellings = {name.replace("-", ""): name for name in known}
    letters = re.sub(r"[\W_]", "", method).lower().replace("ize", "ise")
    return known[one_of("method", spellings.get(letters, method), known)]


def as_method(method: Any) -> Method:
    return method if isinstance(method, Method) else method_class(method)()
