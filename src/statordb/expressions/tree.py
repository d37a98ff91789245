"""The tree that every expression language is parsed into.

`size(tags) < :n AND NOT done = :yes` is

    Call("AND", (Call("<", (Call("size", (Path(("tags",)),)), Placeholder(":n"))),
                 Call("NOT", (Call("=", (Path(("done",)), Placeholder(":yes"))),))))

A tree holds no values, only their keys, so whatever is compiled from it serves every request.
"""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from statordb.model.values import Value

Bindings = dict[str, Value]
Step = str | int

# Each comparator, and the one that says the same with the operands swapped.
COMPARATORS = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
CONNECTIVES = ("AND", "OR", "NOT")


class Path(Struct, frozen=True):
    """A top-level attribute's name, then map keys and list indexes."""

    steps: tuple[Step, ...]

    @property
    def attribute(self) -> str:
        return str(self.steps[0])

    @property
    def is_flat(self) -> bool:
        return len(self.steps) == 1

    def __str__(self) -> str:
        shown = (step if isinstance(step, str) else f"[{step}]" for step in self.steps)
        return f"[{', '.join(shown)}]"


class Placeholder(Struct, frozen=True):
    key: str


class Call(Struct, frozen=True):
    """An operator or a function. AND and OR take any number of operands."""

    name: str
    operands: tuple["Node", ...]


Node = Path | Placeholder | Call
Verb = Literal["SET", "REMOVE", "ADD", "DELETE"]


class Action(Struct, frozen=True):
    """One change made by an update. Only REMOVE has no operand."""

    verb: Verb
    path: Path
    operand: Node | None = None


def terms_of(connective: str, node: Node) -> tuple[Node, ...]:
    """List what `connective` joins in `node`; a node of any other kind is its one term."""
    return node.operands if isinstance(node, Call) and node.name == connective else (node,)


def join(connective: str, nodes: Iterable[Node]) -> Node:
    """Join one or more conditions with AND or OR, keeping the tree flat."""
    terms = tuple(term for node in nodes for term in terms_of(connective, node))
    return terms[0] if len(terms) == 1 else Call(connective, terms)


def negate(node: Node) -> Call:
    return Call("NOT", (node,))


def walk(*roots: Node | None) -> Iterator[Node]:
    """Yield every node from left to right, parents first."""
    waiting = [root for root in reversed(roots) if root is not None]
    while waiting:
        node = waiting.pop()
        yield node
        if isinstance(node, Call):
            waiting += reversed(node.operands)


def attributes_in(*roots: Node | None) -> frozenset[str]:
    return frozenset(node.attribute for node in walk(*roots) if isinstance(node, Path))


def subject_first(call: Call) -> Call:
    """Turn `:v < a` into `a > :v`, and leave anything else alone."""
    if call.name in COMPARATORS and isinstance(call.operands[0], Placeholder):
        return Call(COMPARATORS[call.name], call.operands[::-1])
    return call
