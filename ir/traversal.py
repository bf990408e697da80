"""Walks over graphs, and over nested values such as gates and splits, without recursion."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypeVar

import numpy as np

T = TypeVar("T")


class Nested(ABC):
    """A node with a header and children. A child that is not `Nested` is a leaf."""

    @abstractmethod
    def _parts(self) -> tuple[Any, Sequence[Any]]:
        """Return the header and the children."""

    @classmethod
    @abstractmethod
    def _from_parts(cls, header: Any, children: Sequence[Any]) -> Self:
        """Invert `_parts`."""

    @abstractmethod
    def _format(self, children: Sequence[str]) -> str:
        """Return the node's repr, given those of its children."""

    def _flat(self) -> list[tuple[Any, int | None]]:
        """List each header with its number of children, and each leaf with None."""
        flat: list[tuple[Any, int | None]] = []
        for node in postorder(self):
            if isinstance(node, Nested):
                header, children = node._parts()
                flat.append((header, len(children)))
            else:
                flat.append((_plain(node), None))
        return flat

    def __eq__(self, other: object) -> bool:
        return self._flat() == other._flat() if isinstance(other, Nested) else NotImplemented

    def __repr__(self) -> str:
        return fold(self, lambda leaf: repr(_plain(leaf)), lambda node, texts: node._format(texts))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._unflatten, (self._flat(),)

    @classmethod
    def _unflatten(cls, flat: list[tuple[Any, int | None]]) -> Any:
        stack: list[Any] = []
        for item, count in flat:
            if count is None:
                stack.append(item)
            else:
                start = len(stack) - count
                stack[start:] = [cls._from_parts(item, stack[start:])]
        return stack[0]


def postorder(root: Any) -> Iterator[Any]:
    """Yield every node after its children, and so the leaves as they are written."""
    backwards, stack = [], [root]
    while stack:
        node = stack.pop()
        backwards.append(node)
        if isinstance(node, Nested):
            stack.extend(node._parts()[1])
    yield from reversed(backwards)


def fold(root: Any, leaf: Callable[[Any], T], combine: Callable[[Any, list[T]], T]) -> T:
    """Map the leaves as they are written, and combine the results towards the root."""
    stack: list[T] = []
    for node in postorder(root):
        if isinstance(node, Nested):
            start = len(stack) - len(node._parts()[1])
            stack[start:] = [combine(node, stack[start:])]
        else:
            stack.append(leaf(node))
    return stack[0]


def reached(neighbours: Mapping[T, Iterable[T]], starts: Iterable[T]) -> set[T]:
    """Return `starts`, and the nodes to which a path leads from them."""
    found = set(starts)
    waiting = list(found)
    while waiting:
        new = set(neighbours[waiting.pop()]) - found
        found |= new
        waiting += new
    return found


def descendants(parents: Mapping[T, Iterable[T]], *nodes: T) -> set[T]:
    """Return what lies below any of some nodes."""
    children = defaultdict[T, list[T]](list)
    for child, own in parents.items():
        for parent in own:
            children[parent].append(child)
    return reached(children, (child for node in nodes for child in children[node]))


def _plain(leaf: Any) -> Any:
    return leaf.tolist() if isinstance(leaf, np.ndarray) else leaf
