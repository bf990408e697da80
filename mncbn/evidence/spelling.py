"""Which variable or state a user's value names, however a program or spreadsheet spelled it."""

from __future__ import annotations

import functools
import numbers
import re
import sys
import unicodedata
from collections.abc import Callable, Collection, Hashable, Iterable
from decimal import Decimal
from typing import Any, TypeGuard, cast

import numpy as np

from mncbn.evidence.scale_names import by_numbers
from mncbn.ir.errors import EvidenceError, listing, suggestion
from mncbn.ir.scales import OUTSIDE, Intervals, Scale, Values
from mncbn.ir.text import NUMBER, plain_number
from mncbn.ir.values import Floats
from mncbn.runtime.evidence import UNOBSERVED

#: Texts that mean "not observed", unless the variable declares a state of that name.
MISSING_MARKERS = frozenset({"", "?", "*", "NA", "NaN", "nan"})
#: Among numbers, these mean so too, in any letter case. Among words, they may be states.
NO_NUMBER = frozenset(
    {"na", "n/a", "#n/a", "n.a.", "<na>", "nan", "null", "\\n", "missing", ".", "-", "--"}
    | {"\N{EN DASH}", "\N{EM DASH}"}
)
#: The start of text that a spreadsheet would run. We write an apostrophe before it.
FORMULA = r"\s*[=+\-@]|[\t\r]"

#: A number on a scale, and one whose mark, to be filled in, may stand between thousands.
QUANTITY, THOUSANDS = rf"(?:{NUMBER}|[+-]?(?i:inf|infinity))", "[+-]?[1-9][0-9]{{0,2}}{}[0-9]{{3}}"

_EDGE = rf"\s*({NUMBER}|[+-]?inf)\s*"
#: A range as `pandas.cut` writes it.
_INTERVAL = re.compile(rf"([\[(]){_EDGE},{_EDGE}([\])])")
#: How a number or a string of NumPy's prints inside a tuple: `np.int64(1)`.
_NUMPY_SCALAR = re.compile(r"(?<=[( ])np\.\w+\(([^()]*)\)")
_WITH_COMMA = re.compile(r"\s*([+-]?[0-9]+),([0-9]+(?:[eE][+-]?[0-9]{1,4})?)\s*")
_LETTER = r"[^\W\d_]"
#: Underscores and hyphens that stand for a space. Next to a digit, a hyphen may be a minus.
_JOINERS = re.compile(rf"(?<=[^\W_])_+(?=[^\W_])|(?<={_LETTER})-(?={_LETTER})")


class Names:
    """Finds some names by any spelling, in a time that does not grow with their number."""

    def __init__(self, names: Iterable[str]) -> None:
        self.positions = {name: position for position, name in enumerate(names)}
        self._by_form: dict[object, dict[Hashable, list[str]]] = {}

    def alike(self, text: str, form: Callable[[str], Hashable]) -> list[str]:
        """Return the names that have the same `form` as `text`."""
        if form not in self._by_form:
            groups: dict[Hashable, list[str]] = {}
            for name in self.positions:
                groups.setdefault(form(name), []).append(name)
            self._by_form[form] = groups
        return self._by_form[form].get(form(text), [])

    def named(self, label: object, *, loosely: bool = True) -> str | None:
        """Return the one name that `label` spells, if any. See `variable_named`."""
        if not isinstance(label, str | numbers.Integral | tuple):
            return None
        for text in (str(label), str(label).strip()):
            if text in self.positions:
                return text
        for form in (plain, folded) if loosely else (plain,):
            if fits := self.alike(str(label), form):
                return fits[0] if len(fits) == 1 else None
        return None


class _StateNames(Names):
    """The names of a variable's states, and what they look like."""

    def __init__(self, states: tuple[str, ...]) -> None:
        super().__init__(states)
        self.states = states

    @functools.cached_property
    def are_numbers(self) -> bool:
        spelled = bool(self.states) and all(re.fullmatch(NUMBER, state) for state in self.states)
        return spelled or isinstance(self.states, Scale)

    @functools.cached_property
    def are_versions(self) -> bool:
        return are_versions(self.states)

    @functools.cached_property
    def has_tuples(self) -> bool:
        return any(state.endswith(")") for state in self.states)

    @functools.cached_property
    def ranges(self) -> Names:
        return Names(by_numbers(self.states))


#: By the id of the states, which an entry keeps alive. A hash would visit every state at each call.
_STATE_NAMES: dict[int, _StateNames] = {}
_MOST_KEPT = 256


def _names_of(states: tuple[str, ...]) -> _StateNames:
    if (names := _STATE_NAMES.get(id(states))) is None:
        if len(_STATE_NAMES) >= _MOST_KEPT:
            _STATE_NAMES.clear()
        names = _STATE_NAMES[id(states)] = _StateNames(states)
    return names


def is_number(value: object) -> bool:
    """Tell whether `value` is a real number or a boolean, of Python's or of NumPy's."""
    return isinstance(value, (float, int, np.bool_, numbers.Real, Decimal))


def is_pandas(value: object, *classes: str) -> bool:
    """Tell whether `value` is of one of pandas' `classes`, without importing pandas."""
    pandas = sys.modules.get("pandas")
    return any(isinstance(value, getattr(pandas, name, ())) for name in classes)


def is_masked_array(value: object) -> TypeGuard[np.ma.MaskedArray[Any, Any]]:
    """Tell whether `value` is an array of `numpy.ma`, or a masked cell, without importing that."""
    return isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def has_masked_cells(value: object) -> bool:
    """Tell whether an array, or anything in nested lists, is masked. `np.asarray` would hide it."""
    if isinstance(value, list | tuple):
        return "numpy.ma" in sys.modules and any(map(has_masked_cells, value))
    return is_masked_array(value) and bool(np.ma.is_masked(value))


def are_versions(texts: Iterable[str]) -> bool:
    """Tell whether a final zero matters, as in 1.10 beside 1.9. Numbers are padded alike or not."""
    decimals = [found[1] for text in texts if (found := re.fullmatch(r"\d+\.(\d+)", text))]
    fewest = min(map(len, decimals), default=0)
    return any(len(digits) > fewest and digits.endswith("0") for digits in decimals)


def is_missing(value: object, states: tuple[str, ...]) -> bool:
    """Tell whether `value` says that a variable with `states` was not observed."""
    if isinstance(value, str):
        text, names = value.strip(), _names_of(states)
        marks = text in MISSING_MARKERS or (text.casefold() in NO_NUMBER and names.are_numbers)
        return marks and not names.alike(text, str.strip)
    if isinstance(value, Decimal):
        return value.is_nan()
    if is_number(value) or isinstance(value, np.datetime64 | np.timedelta64):
        return bool(value != value)
    if is_masked_array(value):
        return bool(np.size(value) and np.ma.getmaskarray(value).all())
    pandas = sys.modules.get("pandas")
    return value is None or any(value is getattr(pandas, name, None) for name in ("NA", "NaT"))


def variable_named(label: object, names: Collection[str], *, loosely: bool = True) -> str | None:
    """Return the name that a key or a column's label spells, if there is just one.

    `loosely` lets the letter case and the joints between words differ.
    """
    if type(label) is str and label in names:
        return label
    return Names(names).named(label, loosely=loosely)


def unused(label: str, names: Iterable[str]) -> str:
    """Return a label that is no spelling of any of `names`."""
    taken = set(map(folded, names))
    while label in taken:
        label += "_"
    return label


def find_state(states: tuple[str, ...], value: object) -> int | None:
    """Return the position of the state that `value` names, `UNOBSERVED`, or None if it is bad."""
    positions = _names_of(states).positions
    if isinstance(value, str) and value in positions:
        return positions[value]
    if is_missing(value, states):
        return UNOBSERVED
    fits = fitting_states(states, value) or fitting_states(states, _with_point(states, value))
    return positions[fits[0]] if len(fits) == 1 else None


def state_position(name: str, states: tuple[str, ...], value: object) -> int:
    """Return the position of the state that `value` names, or `UNOBSERVED` if it is missing."""
    if (position := find_state(states, value)) is not None:
        return position
    fits = fitting_states(states, value) or fitting_states(states, _with_point(states, value))
    if isinstance(states, Scale):
        value = _with_point(states, value)
    comma = isinstance(value, str) and _WITH_COMMA.fullmatch(value)
    shown = value.item() if isinstance(value, np.generic) else _printable(value)
    if fits:
        problem = f"{shown!r} fits the states {listing(fits)} of {name!r}. Spell one exactly."
    elif isinstance(states, Scale) and _quantity(value) is not None:
        problem = f"{name!r} {states._refusal(f'{shown!s:.80}')}"
    elif isinstance(states, Scale) and comma:
        problem = (
            f"The comma in {shown!r:.80} may be a decimal one, or may separate thousands or two "
            f"values of {name!r}. Write numbers with a decimal point, and without commas."
        )
    elif isinstance(states, Scale):
        problem = f"{shown!r:.80} is no number, and no state of {name!r}. "
        problem += suggestion(shown, states)
    else:
        problem = f"{name!r} has no state {shown!r:.80}. {suggestion(shown, states)}"
        if is_number(value):
            problem += " Numbers and booleans match states' names; positions go in indices=."
        elif comma:
            problem += " Write numbers with a decimal point, and without commas."
        elif is_tuple_state(value, states):
            problem += " For likelihoods, give a list."
    raise EvidenceError(problem, name, shown)


def fitting_states(states: tuple[str, ...], value: object) -> list[str]:
    """Return the states that `value` could be another spelling of, or that hold its number."""
    if isinstance(value, Collection) and not isinstance(value, str | tuple):
        return []
    # Intervals, dates and tuples name the state that `learn` or `from_pgmpy` makes: their text.
    text = str(_printable(value)).strip()
    names = _names_of(states)
    if isinstance(states, Scale) and (number := _quantity(value)) is not None:
        if isinstance(value, str) and (fits := names.alike(text, str.strip)):
            return fits
        if (position := states._locate(number)[0]) != OUTSIDE:
            return [states[position]]
        # Outside the intervals, a number is a measurement gone wrong, whatever their names.
        return names.alike(text, _meaning) if isinstance(states, Values) else []
    forms = (_meaning, folded) if is_number(value) else (str.strip, _meaning, folded)
    for form in (str.strip, folded) if isinstance(value, str) and names.are_versions else forms:
        if fits := names.alike(text, form):
            return fits
    if isinstance(states, Intervals):
        if ends := _INTERVAL.fullmatch(text):
            closed = {"[)": "left", "(]": "right"}.get(ends[1] + ends[4])
            text = "..".join(plain_number(float(end) + 0.0) for end in (ends[2], ends[3]))
            if closed != states.closed:
                return []
        return [states[names.ranges.positions[fit]] for fit in names.ranges.alike(text, plain)]
    return []


def _with_point(states: tuple[str, ...], value: object) -> object:
    """Replace a decimal comma, unless it may mark thousands or stand between two states."""
    comma = _WITH_COMMA.fullmatch(value) if isinstance(value, str) else None
    if not comma or re.fullmatch(THOUSANDS.format(","), comma[0].strip()):
        return value
    if not isinstance(states, Intervals) and all(fitting_states(states, n) for n in comma.groups()):
        return value
    return ".".join(comma.groups())


def is_tuple_state(value: object, states: tuple[str, ...]) -> bool:
    """Tell whether `value` is a tuple that is meant as one state, not as likelihoods or a set.

    It is if it spells a state or differs from one only in digits, as `(1, 2)` does from "(0, 1)".
    """
    if not isinstance(value, tuple) or not _names_of(states).has_tuples:
        return False
    return bool(_names_of(states).alike(str(value), _pattern) or fitting_states(states, value))


def _pattern(text: str) -> str:
    return re.sub(r"-?\d+", "0", folded(text))


@functools.lru_cache(maxsize=2**14)
def folded(text: str) -> str:
    """Drop letter case and the joints between words, so that `Boiler Age` matches `boiler_age`."""
    spaced = " ".join(_JOINERS.sub(" ", plain(text).casefold()).split())
    return re.sub(r"(?<!\d) | (?!\d)", "", spaced)  # 1_2 is not 12.


def _quantity(value: object) -> Floats | None:
    """Return an array of the one number that `value` is or spells. A boolean is none."""
    if isinstance(value, np.floating):
        return np.array([value])
    if isinstance(value, str):
        text = plain(value).replace("\N{MINUS SIGN}", "-")
        return np.array([float(text)]) if re.fullmatch(QUANTITY, text) else None
    if isinstance(value, numbers.Real | Decimal) and not isinstance(value, bool):
        return np.array([float(cast(Any, _printable(value)))])
    return None


def _printable(value: object) -> object:
    """Python refuses to print an integer of thousands of digits, but not a `Decimal`."""
    return Decimal(value) if isinstance(value, int) and value.bit_length() > 1000 else value


def _meaning(text: str) -> Hashable:
    """Undo what programs do to booleans, numbers, ranges and text."""
    text = text.strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    # `pandas.cut` writes whole ends as floats when a cell is missing.
    if interval := _INTERVAL.fullmatch(plain(text)):
        opening, low, high, closing = interval.groups()
        return opening, Decimal(low), Decimal(high), closing
    return Decimal(text) if re.fullmatch(NUMBER, text) else plain(text)


@functools.lru_cache(maxsize=2**14)
def plain(text: str) -> str:
    """Compose accents, and drop outer spaces, NumPy's types and a formula's leading apostrophe."""
    text = _NUMPY_SCALAR.sub(r"\1", text)
    return unicodedata.normalize("NFC", re.sub(f"^'(?={FORMULA})", "", text).strip())
