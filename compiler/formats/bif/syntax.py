"""The syntax of BIF, as JavaBayes, bnlearn, aGrUM and pgmpy write it, once comments are gone.

    file        = [network] {variable | probability}
    network     = "network" [TITLE] "{" {PROPERTY} "}"
    variable    = "variable" NAME "{" {PROPERTY} type {PROPERTY} "}"
    type        = "type" "discrete" "[" COUNT "]" "{" STATES "}" [";"]
    probability = "probability" "(" NAME ["|"] {NAME [","]} ")" "{" {entry} "}"
    entry       = PROPERTY | ROWS | "table" NUMBERS ";" | "default" NUMBERS ";"

A list of states, a table and a run of rows are one token each.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import unquote

from mncbn.compiler.formats.common.builder import refuse_nodes
from mncbn.compiler.formats.common.probability import check_state_count
from mncbn.compiler.formats.common.tables import Block, Row, labelled
from mncbn.compiler.formats.syntax.scanner import Scanner, literal, terminal
from mncbn.ir.errors import ParseError

#: What a network without a name is called.
NO_NAME = "unknown"
STRING = r'"[^"\n]*"'

_NETWORK, _VARIABLE, _PROBABILITY = map(literal, ["network", "variable", "probability"])
_TYPE, _DISCRETE, _TABLE, _DEFAULT = map(literal, ["type", "discrete", "table", "default"])
_OPEN_BRACE, _CLOSE_BRACE, _OPEN_SQUARE, _CLOSE_SQUARE = map(literal, "{}[]")
_OPEN_ROUND, _CLOSE_ROUND, _BAR, _COMMA, _SEMICOLON = map(literal, "()|,;")
_TITLE = terminal("the network's name", rf'{STRING}|[^\s{{}}"][^\n{{}}"]*')
_NAME = terminal("a variable's name", rf'{STRING}|[^\s"(){{}}|,;]+')
#: These are read only to be refused, so no message offers them.
_OTHER_TYPE = terminal("'discrete'", r"(?:continuous|decision|utility)\b(?=[^;]*;)")
_COUNT = terminal("the number of states", "[0-9]{1,9}")
_STATES = terminal("the names of the states", rf'(?:{STRING}|[^"{{}};]+)+')
_NUMBERS = terminal("probabilities", "[^(){};]+")
_ROWS = terminal(
    "a row such as '(yes, no) 0.1, 0.9;'",
    rf'(?:\([^"(){{}};]*(?:{STRING}[^"(){{}};]*)*\)[^(){{}};]*;\s*)+',
)
#: One that lacks its semicolon ends before a line that starts another entry.
_PROPERTY = terminal(
    "'property'",
    rf"property\b(?:{STRING}|[^;\n]|\n\s*(?![\s(}}]|(?:property|type|table|default)\b))*;?",
)

#: Most blocks are spelt in one way, and one match takes a fraction of the time of their tokens.
_USUAL_VARIABLE = re.compile(
    r'variable (\w+) \{(\s*)type discrete ?\[ ?([0-9]{1,9}) ?\] \{\s*+([^"{};]+)\};\s*\}\s*'
)
_USUAL_HEAD = re.compile(r"probability \( ?(\w+)(?: \| (\w+(?:, \w+)*))? ?\) \{\s*")

_STATE = re.compile(rf'{STRING}|[^\s",]+')
_ROW = re.compile(rf'\(([^")]*(?:{STRING}[^")]*)*)\)([^;]*);\s*')
_KEY_AND_VALUE = re.compile(r'"?(\w*)\s*=?\s*(.*)', re.DOTALL)


class Declaration(NamedTuple):
    """What a file says of a variable or, with no states, of the network as a whole."""

    name: str
    states: tuple[str, ...]
    line: int
    properties: dict[str, str]


@dataclass
class ProbabilityBlock:
    """Its rows are still text, in `runs`, since most tables can be read without parting them."""

    child: str
    parents: list[str]
    line: int
    runs: list[Block] = field(default_factory=list)
    table: Block | None = None
    default: Block | None = None
    #: Whether it says `function max`.
    is_max: bool = False
    #: Whether the labels of its rows have the escapes of a URL.
    escaped: bool = False

    def rows(self) -> Iterator[Row]:
        """Yield each row of the runs."""
        for run in self.runs:
            for label, numbers in labelled(run, _ROW):
                states = _states(label, len(self.parents))
                yield Row(tuple(map(unquote, states)) if self.escaped else states, numbers)


def parse(text: str) -> tuple[Declaration, list[Declaration], list[ProbabilityBlock]]:
    """Return the blocks of a file: that of the network, the variables and the probabilities."""
    scanner, variables, blocks = Scanner(text), [], []
    network = _network(scanner) if scanner.accept(_NETWORK) else Declaration("", (), 1, {})
    while not scanner.finished:
        line = scanner.line
        if head := scanner.skim(_USUAL_HEAD):
            parents = head[1].split(", ") if head[1] else []
            blocks.append(_with_entries(scanner, ProbabilityBlock(head[0], parents, line)))
        elif declared := scanner.skim(_USUAL_VARIABLE):
            name, gap, count, listed = declared
            states = _states(listed, int(count))
            check_state_count(name, int(count), states, line + gap.count("\n"))
            variables.append(Declaration(name, states, line, {}))
        elif scanner.accept(_VARIABLE):
            variables.append(_variable(scanner))
        else:
            scanner.expect(_PROBABILITY)
            blocks.append(_probability(scanner))
    return network, variables, blocks


def _network(scanner: Scanner) -> Declaration:
    name = scanner.accept(_TITLE).strip()
    scanner.expect(_OPEN_BRACE)
    properties = _properties(scanner)
    scanner.expect(_CLOSE_BRACE)
    return Declaration("" if name == NO_NAME else _unquoted(name), (), 1, properties)


def _variable(scanner: Scanner) -> Declaration:
    line, name = scanner.line, _unquoted(scanner.expect(_NAME))
    scanner.expect(_OPEN_BRACE)
    properties = _properties(scanner)
    scanner.expect(_TYPE)
    if kind := scanner.accept(_OTHER_TYPE):
        # At once, since such a node's probabilities may not fit the syntax.
        refuse_nodes([(name, kind, line)])
    scanner.expect(_DISCRETE, _OPEN_SQUARE)
    count_line, count = scanner.line, int(scanner.expect(_COUNT))
    states = _states(scanner.expect(_CLOSE_SQUARE, _OPEN_BRACE, _STATES), count)
    scanner.expect(_CLOSE_BRACE)
    scanner.accept(_SEMICOLON)
    properties |= _properties(scanner)
    scanner.expect(_CLOSE_BRACE)
    check_state_count(name, count, states, count_line)
    return Declaration(name, states, line, properties)


def _probability(scanner: Scanner) -> ProbabilityBlock:
    scanner.expect(_OPEN_ROUND)
    line, child, parents = scanner.line, _unquoted(scanner.expect(_NAME)), []
    scanner.accept(_BAR)
    while parent := scanner.accept(_NAME):
        parents.append(_unquoted(parent))
        scanner.accept(_COMMA)
    scanner.expect(_CLOSE_ROUND, _OPEN_BRACE)
    return _with_entries(scanner, ProbabilityBlock(child, parents, line))


def _with_entries(scanner: Scanner, block: ProbabilityBlock) -> ProbabilityBlock:
    while not scanner.accept(_CLOSE_BRACE):
        line = scanner.line
        if rows := scanner.accept(_ROWS):
            block.runs.append(Block(rows, line))
        elif keyword := scanner.accept(_TABLE) or scanner.accept(_DEFAULT):
            _numbers(scanner, block, keyword)
        else:
            key, value = _property(scanner.expect(_PROPERTY))
            if key == "function" and value:
                _check_function(block.child, value, line)
                block.is_max = True
    return block


def _numbers(scanner: Scanner, block: ProbabilityBlock, keyword: str) -> None:
    """Read the block's `table` or its `default`."""
    line, numbers = scanner.line, scanner.expect(_NUMBERS)
    scanner.expect(_SEMICOLON)
    if getattr(block, keyword):
        raise ParseError(f"{block.child!r} has a second {keyword!r} entry; keep one.", line=line)
    setattr(block, keyword, Block(numbers, line))


def _check_function(child: str, function: str, line: int) -> None:
    if function.lower() != "max":
        raise ParseError(
            f"{child!r} has the function {function[:30]!r}, but only 'max' is read. "
            "Give its full table, without the property.",
            line=line,
        )


def _properties(scanner: Scanner) -> dict[str, str]:
    properties = {}
    while token := scanner.accept(_PROPERTY):
        key, value = _property(token)
        properties[key] = value
    return properties


def _property(token: str) -> tuple[str, str]:
    """Split `property key = value;`. The sign may be missing, and the whole may be quoted."""
    text = _unquoted(token.removeprefix("property").removesuffix(";").strip())
    key, value = _KEY_AND_VALUE.findall(text)[0]
    return key.lower(), _unquoted(value.strip())


def _states(text: str, count: int) -> tuple[str, ...]:
    """Split a list of states. A bare one may hold spaces, if the commas alone give `count`."""
    states = tuple(map(str.strip, text.split(",")))
    if len(states) == count and all(states) and '"' not in text and "\n" not in "".join(states):
        return states
    return tuple(map(_unquoted, _STATE.findall(text)))


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text
