"""Which names a piece of code reads and which it changes, from its bytecode."""

import bisect
import dis
import functools
from dataclasses import dataclass, field
from types import CodeType

from tdlab.jit.fingerprint import digest

MUTATING_METHODS = frozenset({
    "add", "append", "appendleft", "clear", "discard", "extend", "fill", "insert", "pop",
    "popitem", "popleft", "remove", "reverse", "rotate", "setdefault", "sort", "update",
})  # fmt: skip
MUTATING_FUNCTIONS = frozenset({"at", "copyto", "heappop", "heappush", "insort", "shuffle"})
ITEM_WRITES = ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR")
NAMED = ("ATTR", "METHOD", "GLOBAL", "DEREF", "FAST")
# These depend on how the source was laid out or imported, and not on what it does.
PADDING = ("NOP", "PUSH_NULL", "EXTENDED_ARG")


@dataclass
class Usage:
    """Attributes go by their bare names, and variables by `variable` or `local`."""

    mentioned: set[str] = field(default_factory=set)
    imported: set[str] = field(default_factory=set)
    # Read for another purpose than its own update, as a mere counter or log is not.
    consulted: set[str] = field(default_factory=set)
    # Each with the name of the class whose `self` takes it, or else "".
    assigned: set[tuple[str, str]] = field(default_factory=set)
    # Given a new value by `reset`, whatever it held.
    cleared: set[str] = field(default_factory=set)
    mutated: set[str] = field(default_factory=set)
    # (x, y) says that changing x in place may change y: an alias, or a function and its argument.
    aliases: set[tuple[str, str]] = field(default_factory=set)

    def include(self, other: "Usage") -> None:
        """Add what other code does."""
        for name, members in vars(other).items():
            getattr(self, name).update(members)

    def changed_in_place(self) -> set[str]:
        """Return the names of containers that may be changed, under any alias."""
        changed = self.mutated | MUTATING_FUNCTIONS
        while more := {target for alias, target in self.aliases if alias in changed} - changed:
            changed |= more
        return changed


@functools.lru_cache(maxsize=4096)
def usage_of(code: CodeType) -> Usage:
    """Read a function's code, and that of the functions inside it."""
    usage = Usage()
    # The instructions of `self.log[i].append(x)` all start at one place in the source. This holds
    # the names in each such expression, in the order in which the expressions began.
    chains: dict[object, list[str]] = {}
    reads: set[tuple[object, str]] = set()
    cls = ["", *code.co_qualname.split(".")][-2].replace("<locals>", "")
    latest = source = ""  # The last name met, and the one whose value is about to be stored.
    for each in dis.get_instructions(code):
        operation, (name, *fused) = each.opname, _names(each, code)
        place = each.positions and (each.positions.lineno, each.positions.col_offset)
        chain = chains.get(place, [])
        subject = chain[-1] if chain else latest
        if operation in ITEM_WRITES or name in MUTATING_METHODS:
            usage.mutated.add(subject)
            reads.discard((place, subject))
        elif operation.startswith("CALL") and chain:
            arguments = list(chains.values())[list(chains).index(place) + 1 :]
            usage.aliases.update((subject.strip(), argument[-1]) for argument in arguments)
        elif operation.startswith("IMPORT"):
            (usage.imported if operation == "IMPORT_NAME" else usage.mentioned).add(each.argval)
        if name and operation.startswith("LOAD"):
            chains[place] = [*chain, name]
            reads.add((place, name))
        elif name:
            is_own = [link for link in chain or [latest] if link != name] == [local(code, "self")]
            if code.co_name not in ("__init__", "__post_init__"):
                usage.assigned.add((name, cls if is_own and "ATTR" in operation else ""))
                usage.mentioned.add(setter(name))
            if code.co_name == "reset" and name not in chain:
                usage.cleared.add(name)
            reads.discard((place, name))
            usage.aliases.add((name, source))
        usage.mentioned.add(name)
        # Python 3.13 fuses two instructions, and gives the place of only the first.
        latest = fused[0] if fused else name or latest
        if not (operation.endswith("_ITER") or name == local(code, "self")):
            source = chains.get(place, [""])[-1]
    usage.consulted.update(name for _, name in reads)
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    usage.aliases.update((local(code, name), code.co_name) for name in parameters if name != "self")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            usage.include(usage_of(constant))
        elif isinstance(constant, str) and constant.isidentifier():
            usage.mentioned.add(constant)  # It may be given to getattr.
    return usage


def digest_of_code(code: CodeType) -> str:
    """Hash what code does, leaving out its file, line numbers, comments and docstring."""
    kept = [each for each in dis.get_instructions(code) if each.opname not in PADDING]
    offsets = [each.offset for each in kept]

    def argument(each: dis.Instruction) -> object:
        if each.opcode in dis.hasjrel:
            return bisect.bisect_left(offsets, each.argval)
        if isinstance(each.argval, CodeType):
            return digest_of_code(each.argval)
        return sorted(map(repr, each.argval)) if isinstance(each.argval, frozenset) else each.argval

    return digest([(each.opname.replace("METHOD", "ATTR"), argument(each)) for each in kept])


def _names(instruction: dis.Instruction, code: CodeType) -> list[str]:
    """Return the names that an instruction loads, stores or deletes, or else [""]."""
    operation, given = instruction.opname, instruction.argval
    if not (operation.startswith(("LOAD", "STORE", "DELETE")) and any(map(operation.count, NAMED))):
        return [""]
    if "ATTR" in operation or "METHOD" in operation:
        return [given]
    if "FAST" in operation or ("DEREF" in operation and given in code.co_cellvars):
        return [local(code, name) for name in (given if isinstance(given, tuple) else (given,))]
    return [variable(given)]


def variable(name: str) -> str:
    """Tell a global or closure variable from an attribute of the same name."""
    return f" {name}"


def setter(name: str) -> str:
    """Name the code that runs when a property is assigned."""
    return f"{name}.setter"


def local(code: CodeType, name: str) -> str:
    """Tell a function's local variable from every other name."""
    return f"{code.co_qualname} {name}"
