"""The code and plain data that an environment's `reset` and `step` can reach."""

import argparse
import datetime
import enum
import functools
import hashlib
import numbers
import random
import sys
import sysconfig
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from types import (
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)

import numpy as np

from tdlab.envs.usage import Usage, digest_of_code, local, setter, usage_of, variable
from tdlab.jit.fingerprint import digest, outer_values

ENTRY_POINTS = {"reset", "step", "allows", "__call__", "__getitem__", "__getattr__", "__iter__"}
# Drawing, bookkeeping and the time limit, which is compared on its own.
IGNORED = {
    "logger",
    "render",
    "render_mode",
    "metadata",
    "spec",
    "_max_episode_steps",
    "__file__",
    "__name__",
}
# Their code may change with an upgrade, and the problem stays the same.
FRAMEWORKS = ("gymnasium", "tdlab")
LIBRARY_FOLDERS = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
SCALARS = (numbers.Number, str, bytes, range, enum.Enum, datetime.date, datetime.timedelta)
MUTABLE = (list, set, deque, bytearray, Mapping, np.ndarray)
GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)


class Reach:
    """Follows every name that reachable code mentions, on every reachable object.

    `code` and `data` hold digests by name. What the code itself changes is left out of them.
    """

    def __init__(self, root: object) -> None:
        everything = _Walk(root, Usage())
        usage = everything.usage
        settled = _Walk(root, usage)
        self.code, self.data = _digests(settled.code), _digests(settled.data)
        # Containers that are handed to other code, so that only stepping shows if they change.
        self.lent = settled.lent
        self.generators = sorted(map(generator_state, everything.generators))
        # What one episode may leave behind to shape the next, such as running means.
        carried = (settled.changing.keys() & usage.consulted) - usage.cleared - {"_np_random"}
        values = _digests(everything.data)
        self.memory = digest([(name, values.get(name.split()[-1])) for name in sorted(carried)])
        self._holders = {
            id(holder): holder
            for name in settled.changing.keys() & usage.consulted
            for holder in settled.changing[name]
        }

    def shares_state(self, other: "Reach") -> bool:
        """Say whether stepping one could disturb the other, as through a global."""
        return not self._holders.keys().isdisjoint(other._holders)


def generator_state(generator: object) -> str:
    """Hash the position of a random number generator."""
    if isinstance(generator, np.random.Generator):
        return digest(generator.bit_generator.state)
    if isinstance(generator, np.random.RandomState):
        _, key, *position = generator.get_state()
        return digest(digest_of_array(key), position)
    assert isinstance(generator, random.Random)
    # The operating system's generator has no position, and never repeats.
    is_system = isinstance(generator, random.SystemRandom)
    return digest(generator.random() if is_system else generator.getstate())


def digest_of_array(values: object) -> str:
    """Hash numbers by value, but for the last bits of floats, which vary with the platform."""
    array = np.asarray(values)
    if array.dtype.kind == "f":
        mantissa, exponent = np.frexp(array.astype(float))
        array = np.ldexp(mantissa.round(12), exponent) + 0.0
    elif array.dtype.kind in "biu":
        array = array.astype(np.int64)
    return digest(array.shape, hashlib.sha256(array.tobytes()).hexdigest())


def _digests(found: Mapping[str, set[str]]) -> dict[str, str]:
    return {name: digest(sorted(found[name])) for name in sorted(found)}


class _Walk:
    """One pass, which does not enter the names that `changing` assigns or mutates."""

    def __init__(self, root: object, changing: Usage) -> None:
        self.assigned, self.mutated = changing.assigned, changing.changed_in_place()
        self.lent_names = {target for _, target in changing.aliases}
        self.lent: set[str] = set()
        self.usage = Usage(mentioned=set(ENTRY_POINTS))
        self.code: dict[str, set[str]] = defaultdict(set)
        self.data: dict[str, set[str]] = defaultdict(set)
        self.seen: dict[int, object] = {}
        self.generators: list[object] = []
        # The names that were not entered, and the objects that hold them.
        self.changing: dict[str, list[object]] = defaultdict(list)
        self.packages = set(FRAMEWORKS)
        # The attributes of the objects met, by name, until some code mentions them.
        self.waiting: dict[str, list[tuple[object, object]]] = defaultdict(list)
        self.describe("", root)
        while ready := sorted((self.waiting.keys() & self.usage.mentioned) - IGNORED):
            for name in ready:
                for value, holder in self.waiting.pop(name):
                    self.visit(name, value, holder)

    def visit(self, name: str, value: object, holder: object) -> None:
        classes = ["", *(base.__name__ for base in type(holder).__mro__)]
        is_mutable = isinstance(value, MUTABLE) or hasattr(type(value), "to_numpy")
        label = name.rpartition(" ")[2]
        is_method = isinstance(holder, (type, ModuleType)) and hasattr(value, "__get__")
        is_space = type(holder).__module__.startswith("gymnasium.spaces")
        if is_mutable and name in self.lent_names:
            self.lent.add(label)
        if not is_method and any((name, cls) in self.assigned for cls in classes):
            # A class only gives a first value, which each instance then replaces.
            self.changing[name] += [] if is_space or isinstance(holder, type) else [holder]
        elif name in self.mutated and is_mutable:
            self.changing[name].append(value)
        elif label not in IGNORED:
            facts = self.describe(label, value)
            # A function counts here too, as it may take the place of None.
            is_hook = isinstance(value, FunctionType) and not (
                is_method or isinstance(holder, dict)
            )
            if (facts is not None or is_hook) and not is_space:
                self.data[label].add(digest(facts))

    def describe(self, name: str, value: object, within: tuple[int, ...] = ()) -> object:
        """Return the plain data in a value, or None. Code and objects in it are followed."""

        def described(items: Iterable[object]) -> list[object]:
            return [self.describe(name, item, (*within, id(value))) for item in items]

        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float):
            is_timestamp = 1.5e9 < value <= time.time() and not value.is_integer()
            return None if is_timestamp else format(value, ".0f" if value.is_integer() else ".13g")
        if value is None or isinstance(value, SCALARS):
            return repr(value)
        if id(value) in within:
            return None
        if isinstance(value, np.ndarray):
            return described(value.flat) if value.dtype.hasobject else digest_of_array(value)
        if isinstance(value, Mapping):
            # Merely reading a defaultdict adds entries.
            grows = isinstance(value, defaultdict)
            items = (i for i in value.items() if not (grows and _is_blank(i[1])))
            return sorted(map(repr, described(items)))
        if isinstance(value, (set, frozenset)):
            return sorted(map(repr, described(value)))
        if isinstance(value, (tuple, list, deque, bytearray)):
            return described(value)
        if (parts := _parts(value)) is not None:
            return described(parts)
        self.follow(name, value)
        return None

    def follow(self, name: str, value: object) -> None:
        if isinstance(value, FunctionType):
            self.follow_function(name, value)
        elif id(value) in self.seen:
            return
        elif isinstance(value, GENERATORS):
            self.generators.append(value)
        elif isinstance(value, ModuleType):
            if self.is_followed(value.__name__):
                self.offer(vars(value), value)
        elif isinstance(value, type):
            self.follow_class(value, constructed=True)
        else:
            self.follow_object(name, value)
        self.seen[id(value)] = value

    def follow_function(self, name: str, function: FunctionType) -> None:
        module = str(function.__globals__.get("__name__"))
        package = _package(module)
        if name in ("step", "step_function") and package not in sys.stdlib_module_names:
            self.packages.add(package)
        if not self.is_followed(module):
            self.code[name].add(function.__name__)
        elif package not in FRAMEWORKS:
            self.code[name].add(digest_of_code(function.__code__))
        if id(function) in self.seen:
            return
        self.seen[id(function)] = function
        if not self.is_followed(module):
            self.describe(name, getattr(function, "__wrapped__", None))
            return
        code, usage = function.__code__, usage_of(function.__code__)
        self.usage.include(usage)
        for key, value in outer_values(function).items():
            if key in code.co_freevars:
                self.visit(variable(key), value, function)
            elif package != "tdlab":  # Its own code only passes calls on to the user's.
                self.visit(variable(key), value, function.__globals__)
        if package in FRAMEWORKS:
            return
        positional = code.co_varnames[: code.co_argcount]
        defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
        for key, value in (defaults | (function.__kwdefaults__ or {})).items():
            is_log = local(code, key) in self.mutated and isinstance(value, MUTABLE)
            if not is_log:
                self.data[key].add(digest(self.describe(key, value)))
        for key in sorted(usage.imported & sys.modules.keys()):
            self.follow(key, sys.modules[key])

    def follow_class(self, cls: type, constructed: bool) -> None:
        for base in cls.__mro__:
            if self.is_followed(base.__module__):
                self.offer(vars(base), base)
                if constructed and _package(base.__module__) not in FRAMEWORKS:
                    for name in sorted(vars(base).keys() & {"__init__", "__post_init__"}):
                        self.follow(name, vars(base)[name])

    def follow_object(self, name: str, value: object) -> None:
        cls = type(value)
        if hasattr(cls, "step") and hasattr(cls, "reset"):
            self.packages.update(_package(b.__module__) for b in cls.__mro__ if "step" in vars(b))
        attributes = dict(getattr(value, "__dict__", {}))
        for inner in _inner_callables(value):
            self.describe(name, inner)
        is_plain = isinstance(value, (SimpleNamespace, argparse.Namespace))
        if not (is_plain or any(self.is_followed(base.__module__) for base in cls.__mro__)):
            return
        for base in cls.__mro__:
            for key, member in vars(base).items():
                if isinstance(member, MemberDescriptorType) and hasattr(value, key):
                    attributes[key] = getattr(value, key)
        self.offer(attributes, value)
        self.follow_class(cls, constructed=False)

    def offer(self, members: Mapping[str, object], holder: object) -> None:
        for name, member in members.items():
            self.waiting[name].append((member, holder))
            if isinstance(member, property) and member.fset:
                self.waiting[setter(name)].append((member.fset, holder))

    def is_followed(self, module: str) -> bool:
        """Follow the user's code and the environment's own package, but no other library."""
        package = _package(module)
        if package in self.packages:
            return True
        file = getattr(sys.modules.get(package), "__file__", None)
        if file is None:
            return package not in sys.stdlib_module_names
        file = str(file)  # runpy leaves it a Path.
        return not (file.startswith(LIBRARY_FOLDERS) or "site-packages" in file)


def _package(module: object) -> str:
    return str(module).partition(".")[0]


def _is_blank(value: object) -> bool:
    return isinstance(value, (int, float, list, set, dict)) and not value


def _parts(value: object) -> list[object] | None:
    """Return the data in a partial function, or in a table or distribution of pandas or SciPy."""
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if _package(type(value).__module__) not in ("pandas", "scipy"):
        return None
    if hasattr(value, "tocoo"):
        matrix = value.tocoo()
        return [matrix.row, matrix.col, matrix.data]
    if hasattr(value, "to_numpy"):
        return [value.to_numpy(), *map(np.asarray, getattr(value, "axes", ()))]
    if hasattr(value, "dist"):
        return [value.dist.name, getattr(value, "args", None), getattr(value, "kwds", None)]
    return None


def _inner_callables(value: object) -> list[object]:
    """Return what a method, property, cache or Numba function stands for."""
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, (staticmethod, classmethod)):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.cached_property):
        return [value.func]
    attributes = getattr(value, "__dict__", {})
    return [attributes[key] for key in ("py_func", "__wrapped__", "pyfunc") if key in attributes]
