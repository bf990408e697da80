"""The writer of Hugin's NET language."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection, Iterable, Mapping, Sequence

from mncbn.compiler.formats.common.expansion import full_tables, notes, written_rows
from mncbn.compiler.formats.common.numeric import SCALE, rises, scale_property
from mncbn.compiler.formats.hugin.reader import MEMORY, flipped
from mncbn.ir.networks.base import BaseNetwork
from mncbn.ir.scales import Intervals, Values
from mncbn.ir.text import plain_number
from mncbn.ir.values import Floats

#: Words that some reader of the format does not take for a node's name.
_RESERVED = {
    *("net", "node", "potential", "data", "states", "experience", "class", "instance", "temporal"),
    *("discrete", "continuous", "decision", "utility", "function"),
}
# pyAgrum ends a string at \", so a quote is written by its octal code.
_ESCAPES = str.maketrans({'"': r"\042", "\\": r"\\", "\n": r"\n", "\r": r"\r", "\t": r"\t"})


def write(net: BaseNetwork) -> str:
    """Return the text of a NET file. A decision gets an arc from all that it knows."""
    tables, about = full_tables(net), net.metadata
    decisions, utilities = net._known, net.utilities
    ids, places = _identifiers([*net.variables, *utilities]), _places(about.get("positions", {}))
    header = _strings(name=about.get("name"), HR_Desc=about.get("comment"))
    parts = [_section("net", header | ({MEMORY: '"parents"'} if decisions else {}))]
    for name, identifier in ids.items():
        label, comment, _ = notes(net, name).values()
        renamed = None if identifier == name else name
        attributes = places.get(name, {}) | _strings(
            label=label, HR_Desc=comment, mncbn_name=renamed
        )
        if states := net.variables.get(name):
            listed = {"states": f"({' '.join(map(_string, states))})"}
            attributes = listed | _subtype(states) | attributes
        kind = "decision" if name in decisions else "utility" if name in utilities else "node"
        parts.append(_section(f"{kind} {identifier}", attributes))

    def potential(name: str, parents: Sequence[str], **attributes: str) -> str:
        given = " ".join(ids[parent] for parent in parents)
        return _section(f"potential ({ids[name]}{f' | {given}' if given else ''})", attributes)

    parts += [potential(name, known) for name, known in decisions.items()]
    for name, table in tables:
        data = _nested(table[..., 0] if name in utilities and table.ndim > 1 else table)
        parts.append(potential(name, net.parents(name), data=data))
    return "\n".join(parts)


def _subtype(states: Sequence[str]) -> dict[str, str]:
    named = all(states)  # Under a subtype, a blank label stands for the number.
    if named and isinstance(states, Intervals) and states.closed == "left":
        kind, numbers = "interval", states.edges
    elif named and isinstance(states, Values) and rises(states.numbers):
        kind, numbers = "number", states.numbers
    else:
        return _strings(**{SCALE: scale_property(states)})
    values = " ".join(map(plain_number, numbers)).replace("inf", "infinity")
    return {"subtype": kind, "state_values": f"({values})"}


def _section(heading: str, attributes: Mapping[str, str]) -> str:
    body = "".join(f"    {key} = {value};\n" for key, value in attributes.items())
    return f"{heading}\n{{\n{body}}}\n"


def _string(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def _strings(**texts: str | None) -> dict[str, str]:
    return {key: _string(text) for key, text in texts.items() if text}


def _identifiers(names: Collection[str]) -> dict[str, str]:
    """Give each variable its own identifier: its name where that is one, or else a likeness."""
    ids, taken = {}, {*names, *_RESERVED}
    for number, name in enumerate(names):
        chosen = re.sub(r"\W|^(?=[0-9])", "_", name, flags=re.ASCII)
        if chosen != name or name in _RESERVED:
            while chosen in taken:
                chosen += f"_{number}"
        ids[name] = chosen
        taken.add(chosen)
    return ids


def _places(positions: Mapping[str, tuple[float, float]]) -> dict[str, dict[str, str]]:
    """Return the attributes that place each node. Hugin's own takes only whole numbers."""
    places = {}
    heights = flipped([round(y) for _, y in positions.values()])
    for (name, (x, y)), height in zip(positions.items(), heights, strict=True):
        places[name] = {"position": f"({round(x)} {height})"}
        if any(offset := (x - round(x), y - round(y))):
            places[name]["mncbn_offset"] = _string(str(offset))
    return places


def _nested(table: Floats) -> str:
    """Write a table with a pair of brackets for each axis, and a line for each row."""
    parts: Iterable[str] = (f"({row})" for row in written_rows(table))
    for size in reversed(table.shape[:-1]):
        groups = zip(*itertools.repeat(iter(parts), size), strict=True)
        parts = ("(" + "\n\t".join(group) + ")" for group in groups)
    return "".join(parts)
