"""The reader of the `.mncbn` language."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from lark import Token, Transformer, v_args

from mncbn.compiler.formats.common.builder import NetworkBuilder
from mncbn.compiler.formats.common.files import Source
from mncbn.compiler.formats.common.tables import NUMBER, Block, Row, Scope
from mncbn.compiler.formats.language.causal import CauseRow, causal_model
from mncbn.compiler.formats.language.names import FROM_FORMULA, STRING, name_of, names_of
from mncbn.compiler.formats.syntax.grammar import Grammar, block_of, line_of
from mncbn.ir.errors import ModelError, ParseError, suggestion
from mncbn.ir.models.base import LocalModel
from mncbn.ir.models.contexts import Rules
from mncbn.ir.models.gates import Gate, direct, dual
from mncbn.ir.models.table import Table
from mncbn.ir.models.tree import Edge, Split, Tree
from mncbn.ir.networks.definitions import Known
from mncbn.ir.networks.dynamic import split_index
from mncbn.ir.networks.markov import MarkovNetwork, factor_name
from mncbn.ir.networks.network import Network
from mncbn.ir.scales import Intervals, Scale, Values
from mncbn.ir.values import Floats

T = TypeVar("T")

_OF_VARIABLES = ("label", "comment", "position")
_HEADER = re.compile(r"\s*mncbn[ \t]+([0-9][0-9.]*)(?!\S)")


def read(source: Source) -> Network | Any:
    """Read a `.mncbn` file."""
    text = source.uncommented("#", string=STRING, blocks=False)
    version = _version(text)
    statements: Sequence[_Statement] = _GRAMMAR.parse(text)
    builder, by_kind = NetworkBuilder(source.path), defaultdict(list)
    for statement in statements:
        by_kind[statement.kind].append(statement)
    builder.dynamic, builder.forgetting = "dynamic" in by_kind, "forgetting" in by_kind
    for statement in statements:
        if (needed := _version_of(statement, builder.dynamic)) > version:
            raise ParseError(
                f"This needs version {needed} of the language. Start the file with "
                f"'mncbn {needed}'.",
                line=statement.line,
            )
    for about in by_kind["network"]:
        if about is not by_kind["network"][0]:
            raise ParseError("'network' is given twice; keep one.", line=about.line)
        builder.metadata.update(about.attributes)
    for node in (*by_kind["variable"], *by_kind["utility"]):
        _declare(builder, node, version)
    if by_kind["factors"]:
        return _markov_network(builder, by_kind["factors"][0], statements)
    lines = source.text.split("\n")
    for _, line, child, body, *_ in by_kind["model"]:
        builder.define(child, body.parents, line, body.make, "chance")
        model = builder.definitions[child]
        if lines[line - 1].endswith(FROM_FORMULA) and isinstance(model, Table):
            model._set(_from_formula=True)
    for kind, line, name, content, *_ in statements:
        if kind == "decision":
            builder.define(name, content, line, Known(content), kind)
        elif kind == "utility":
            builder.define(name, content.parents, line, partial(_values, builder, content), kind)
    return builder.build()


def _declare(builder: NetworkBuilder, node: _Statement, version: int) -> None:
    kind, line, name, states, attributes, once = node
    if kind == "variable" or not builder.dynamic or split_index(name)[1] is None:
        builder.declare(name, states, line, kind=kind, **attributes)
    elif attributes:
        raise ParseError(f"Give the attributes of {name!r} without a step.", line=line)
    if once and not builder.dynamic:
        raise ParseError(
            f"Only a network over time has {once} variables. Start it with "
            f"'mncbn {version} dynamic'.",
            line=line,
        )
    if once:
        (builder.static if once == "static" else builder.final).append(name)


def _markov_network(
    builder: NetworkBuilder, block: _Statement, statements: Sequence[_Statement]
) -> MarkovNetwork:
    for statement in statements:
        if statement is not block and statement.kind not in ("network", "variable"):
            raise ParseError(
                "A Markov network has only variables, and one block of factors; remove this.",
                line=statement.line,
            )
    factors = [_factor(builder, factor_name(n), body) for n, body in enumerate(block.content)]
    try:
        return MarkovNetwork(builder.variables, factors, builder.metadata)
    except ModelError as error:
        lines = {factor_name(n): body.line for n, body in enumerate(block.content)}
        raise ParseError(str(error), line=lines.get(error.variable or "", block.line)) from None


def _factor(builder: NetworkBuilder, name: str, body: _Body) -> tuple[Sequence[str], Floats]:
    """Read a factor, as the table of a child of one state."""
    while name in body.parents:
        name += "_"
    scope = builder.scope(name, body.parents, body.line, stateless=True)
    try:
        return body.parents, _values(builder, body, scope)[..., 0]
    except ModelError as error:
        raise scope.error(str(error)) from None


def _version(text: str) -> int:
    line = text.count("\n", 0, len(text) - len(text.lstrip())) + 1
    if not (header := _HEADER.match(text)):
        raise ParseError("The file must start with its format's version, as 'mncbn 1'.", line=line)
    if header[1] not in ("1", "2", "3"):
        raise ParseError(
            f"The file is in version {header[1]:.20} of the language, and this release reads "
            "versions 1 to 3. Upgrade mncbn to read a newer version.",
            line=line,
        )
    return int(header[1])


def _version_of(statement: _Statement, dynamic: bool) -> int:
    """Return the first version of the language that has a statement."""
    kind, _, _, content, _, once = statement
    if kind in ("decision", "utility", "forgetting"):
        return 3 if dynamic else 2
    if kind == "factors" or once == "final":
        return 3
    return 2 if kind == "dynamic" or once or isinstance(content, Scale) else 1


class _Statement(NamedTuple):
    #: The name of its rule in the grammar or, for a word of the header, that word.
    kind: str
    line: int
    name: str = ""
    #: A variable's states, what a decision knows, or the `_Body` of a model, a utility or factors.
    content: Any = None
    attributes: Mapping[str, Any] = {}
    #: "static" or "final", if it is either.
    once: str = ""


class _Item(NamedTuple):
    """A key, its value and its line, before keys are checked for repeats."""

    key: Any
    value: Any
    line: int


class _Body(NamedTuple):
    """A model that waits for the variables, which may be declared after it."""

    #: The parents whose states `make` looks up. `Network` checks any others.
    parents: Sequence[str]
    make: Callable[[Scope], LocalModel]
    #: For a table, the line of its first row.
    line: int = 0


@v_args(inline=True)
class _Statements(Transformer[Token, Any]):
    """Turns each rule of `language.lark` into plain values."""

    def start(self, version: Token, *statements: _Statement | Token) -> list[_Statement]:
        return [_Statement(str(s), line_of(s)) if isinstance(s, Token) else s for s in statements]

    def network(self, items: Sequence[_Item]) -> _Statement:
        attributes = _attributes(items, ("name", "comment"))
        return _Statement("network", items[0].line, attributes=attributes)

    def variable(
        self, name: Token, states: tuple[str, ...], items: Sequence[_Item] | None
    ) -> _Statement:
        return _about("variable", name, states, _attributes(items, _OF_VARIABLES))

    def scaled(
        self, name: Token, scale: Token, names: Sequence[str] | None, items: Sequence[_Item] | None
    ) -> _Statement:
        kind, _, inside = scale[:-1].partition("(")
        numbers = [word.strip() for word in inside.split(",")]
        for word in numbers:
            if not re.fullmatch(rf"{NUMBER}|[-+]?inf", word):
                raise ParseError(
                    f"Expected numbers with commas between them, but found {word!r:.40}.",
                    line=line_of(scale),
                )
        ranges = kind.strip() == "intervals"
        attributes = _attributes(items, (*_OF_VARIABLES, *["closed"] * ranges))
        closed = [attributes.pop("closed")] if "closed" in attributes else []
        make = Intervals if ranges else Values
        states = _made(scale, make, list(map(float, numbers)), names, *closed)
        return _about("variable", name, states, attributes)

    def once(self, keyword: Token, node: _Statement) -> _Statement:
        return node._replace(once=str(keyword))

    def factors(self, keyword: Token, *bodies: _Body) -> _Statement:
        return _Statement("factors", line_of(keyword), content=bodies)

    def model(self, child: Token, body: _Body) -> _Statement:
        return _about("model", child, body, {})

    def decision(self, name: Token, known: tuple[str, ...] | None) -> _Statement:
        return _about("decision", name, known or (), {})

    def utility(self, name: Token, body: _Body, items: Sequence[_Item] | None) -> _Statement:
        return _about("utility", name, body, _attributes(items, _OF_VARIABLES))

    def parts(self, *parts: object) -> Sequence[object]:
        return parts

    def pair(self, key: Token, value: Token | tuple[Any, ...]) -> _Item:
        return _Item(name_of(key), _named(value), line_of(key))

    def point(self, x: Token, y: Token) -> tuple[float, float]:
        return float(x), float(y)

    def names(self, *names: Token) -> tuple[str, ...]:
        return tuple(map(name_of, names))

    def prior(self, numbers: Token) -> _Body:
        return _Body((), partial(_table, [Row((), block_of(numbers))], None), line_of(numbers))

    def table_body(self, parents: tuple[str, ...] | None, *rows: Row) -> _Body:
        default = _unique(_Item("*", row.block, row.block.line) for row in rows if not row.states)
        listed = [row for row in rows if row.states]
        return _Body(parents or (), partial(_table, listed, default.get("*")), rows[0].block.line)

    def row(self, label: Token, numbers: Token) -> Row:
        return Row(() if label.type == "ANY" else names_of(label), block_of(numbers))

    def tree(self, root: Token | Split) -> _Body:
        return _Body((), lambda _: Tree(_subtree(root)))

    def split(self, parent: Token, *branches: _Item) -> Split:
        return _made(parent, Split, name_of(parent), _unique(branches))

    def branch(self, label: Token, node: Token | Split) -> _Item:
        states = names_of(label)
        return _Item(states[0] if len(states) == 1 else states, _subtree(node), line_of(label))

    def rules(self, *rules: tuple[dict[str, Edge], Floats]) -> _Body:
        return _Body((), lambda _: Rules(rules))

    def rule(self, *parts: Any) -> tuple[dict[str, Edge], Floats]:
        *conditions, numbers = parts
        return _unique(c for c in conditions if isinstance(c, _Item)), block_of(numbers).numbers()

    def nat(self, structure: Token | Gate, entries: Sequence[CauseRow | _Item]) -> _Body:
        return self.noisy("nat", [*entries, _Item("structure", _named(structure), 0)])

    def gate(self, kind: Token, *inputs: Token | Gate) -> Gate:
        return _made(kind, dual if kind.startswith("dual") else direct, *map(_named, inputs))

    def noisy(self, kind: str, entries: Sequence[CauseRow | _Item]) -> _Body:
        rows = [entry for entry in entries if isinstance(entry, CauseRow)]
        others = _unique(entry for entry in entries if isinstance(entry, _Item))
        causes = list(dict.fromkeys(row.cause for row in rows))
        return _Body(causes, partial(causal_model, str(kind), rows, others))

    def causal(self, cause: Token, state: Token, numbers: Token) -> CauseRow:
        block = None if numbers.type == "IDLE" else block_of(numbers)
        return CauseRow(name_of(cause), name_of(state), block, line_of(cause))

    def leak(self, keyword: Token, numbers: Token) -> _Item:
        return _Item("leak", block_of(numbers), line_of(keyword))

    def order(self, keyword: Token, *states: Token) -> _Item:
        return _Item("order", self.names(*states), line_of(keyword))

    def inactive(self, keyword: Token, *names: Token) -> _Item:
        states = _unique(map(self.pair, names[::2], names[1::2]))
        return _Item("inactive", states, line_of(keyword))


_GRAMMAR = Grammar(
    Path(__file__).with_name("language.lark"),
    _Statements(),
    phrases={
        "_NAT": "'nat'",
        "_NETWORK": "'network [...]'",
        "_TREE": "'tree'",
        "_VARIABLE": "'variable'",
        "_DECISION": "'decision'",
        "FACTORS": "'factors'",
        "ONCE": "'static variable'",
        "_UTILITY": "'utility'",
        "MODE": "'dynamic'",
        "ANY": "'*:'",
        "COORDINATE": "a number",
        "GATE": "a gate such as 'dual(a, b)'",
        "IDLE": "'idle'",
        "INACTIVE": "'inactive:'",
        "LABEL": "a label such as 'low, high:'",
        "LEAK": "'leak:'",
        "NAME": "a name",
        "NUMBERS": "probabilities",
        "ORDER": "'order:'",
        "SCALE": "a scale such as 'intervals(0, 10)'",
        "STRING": "text in double quotes",
    },
    hints={
        r"//|/\*": "A comment starts with #.",
        r";\s*$": "Lines need no semicolon.",
        r"^\s*variable\b|['<>]": "A name with spaces or punctuation needs double quotes.",
        r"[0-9],\s*[0-9.]+[^:)\]]*$": "Write probabilities with a point, and spaces between them.",
        r"[0-9]%|[0-9]/[0-9]": "Write probabilities as decimals, such as 0.25.",
    },
)


def _about(kind: str, name: Token, content: object, attributes: Mapping[str, Any]) -> _Statement:
    return _Statement(kind, line_of(name), name_of(name), content, attributes)


def _made(place: Token, make: Callable[..., T], *arguments: Any) -> T:
    """Call `make`, and give its error the line of `place`."""
    try:
        return make(*arguments)
    except ModelError as error:
        raise ParseError(str(error), line=line_of(place)) from None


def _named(value: Token | T) -> str | T:
    return name_of(value) if isinstance(value, Token) else value


def _subtree(node: Token | Split) -> Floats | Split:
    return block_of(node).numbers() if isinstance(node, Token) else node


def _unique(items: Iterable[_Item]) -> dict[Any, Any]:
    values = {}
    for key, value, line in items:
        if key in values:
            raise ParseError(f"{key!r} is given twice; keep one.", line=line)
        values[key] = value
    return values


def _attributes(items: Sequence[_Item] | None, known: Sequence[str]) -> dict[str, Any]:
    for key, value, line in items or ():
        if key not in known:
            raise ParseError(f"There is no attribute {key!r}. {suggestion(key, known)}", line=line)
        if isinstance(value, str) == (key == "position"):
            wanted = "a pair such as (10, 20)" if key == "position" else "text in double quotes"
            raise ParseError(f"The attribute {key!r} must be {wanted}.", line=line)
    return _unique(items or ())


def _table(rows: Sequence[Row], default: Block | None, scope: Scope) -> LocalModel:
    return scope.table(rows) if default is None else scope.default_table(rows, default)


def _values(builder: NetworkBuilder, body: _Body, scope: Scope) -> Floats:
    builder.reserve(scope)
    return body.make(scope)._resolve(scope.child, scope.variables).table()
