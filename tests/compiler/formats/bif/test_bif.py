import gzip

import numpy as np
import pytest

import mncbn
from tests.shared import data_path

HEAD = """network test { }
variable a { type discrete [ 2 ] { no, yes }; }
variable b { type discrete [ 3 ] { lo, mid, hi }; }
variable c { type discrete [ 2 ] { off, on }; }
probability ( a ) { table 0.4, 0.6; }
probability ( b ) { default 0.2 0.3 0.5; }
"""
ROWS = """probability ( c | a, b ) {
  (yes, hi) 0.4, 0.6;
  (no, lo) 0.9, 0.1;
  (yes, lo) 0.6, 0.4;  // a comment; with (punctuation)
  (no, hi) 0.7, 0.3;
  (no, mid) 0.8, /* another
  */ 0.2;
  (yes, mid) 5e-1 .5;
}
"""
ON = [[0.1, 0.2, 0.3], [0.4, 0.5, 0.6]]
MAX = """probability ( c | a, b ) {
  property function max;
  (no, hi) 0.2, 0.8;
  (no, lo) 0.9, 0.1;
  (yes, lo) 0.5, 0.5;
  (no, mid) 0.6, 0.4;
}
"""


@pytest.mark.parametrize(
    "block",
    [
        ROWS,
        "probability (c | a, b) { table .9 .8 .7 .6 .5 .4 .1 .2 .3 .4 .5 .6; }",
        'probability ("c" "a" "b") { table .9 .8 .7 .6 .5 .4 // off\n .1 .2 .3 .4 .5 .6 ; }',
        """probability(c|a,b){("no" "lo").9 .1;(no mid).8 .2;default .7 .3;
           (yes,lo).6 .4; property note; (yes,mid).5 .5;(yes,hi).4 .6;}""",
    ],
)
def test_every_spelling_of_a_table(read, block):
    net = read(HEAD + block, "bif")
    assert net.parents("c") == ("a", "b")
    assert net.table("c")[..., 1].tolist() == ON
    assert net.table("b").tolist() == [0.2, 0.3, 0.5]


@pytest.mark.parametrize("label", ["({}, {})", "( {}, {} )", "({},{})", '("{}" "{}")'])
def test_repeated_rows_are_placed_by_their_labels(read, label):
    on = {(a, b): 0.25 if b == "mid" else 0.5 for b in ["hi", "lo", "mid"] for a in ["yes", "no"]}
    rows = "".join(f"{label.format(*states)} {1 - p}, {p};\n" for states, p in on.items())
    net = read(f"{HEAD}probability (c | a, b) {{ {rows} }}", "bif")
    assert net.table("c")[..., 1].tolist() == [[0.5, 0.25, 0.5]] * 2


def test_a_long_row_does_not_make_up_for_a_short_one(read):
    with pytest.raises(mncbn.ParseError, match=r"line 7: .* has 3 number"):
        read(HEAD + "probability (c | a) { (no) 0.5, 0.5, 0.5;\n (yes) 0.5; }", "bif")


def test_odd_names(read):
    net = read(
        """probability (table | "x // (y)") { ("a, b") 1 0 0 0 0; ("c); d") 0 1 0 0 0; }
        variable table { type discrete[5] { <5, 12+, Asy/Patchy, _35_45], very high }; }
        variable "x // (y)" { type discrete[2] { "a, b" "c); d" }; }
        probability ("x // (y)" | property) { (not yet) 1 0; (default) 0 1; }
        variable property { type discrete[2] { not yet, default } }
        probability (property) { table 1 0; }""",
        "bif",
    )
    assert net.variables == {
        "table": ("<5", "12+", "Asy/Patchy", "_35_45]", "very high"),
        "x // (y)": ("a, b", "c); d"),
        "property": ("not yet", "default"),
    }
    assert net.table("x // (y)").tolist() == [[1, 0], [0, 1]]


def test_properties_become_metadata(read):
    net = read(
        """network "My net" { property author = "no semicolon"
          property comment = "one; two";
        }
        variable a { property "position = (1, -2.5)" ; type discrete[1] { x }; }
        variable b { type discrete[1] { x }; property label = "B // b"; property position = None; }
        probability (a) { property weight = None
          table 1; }
        probability (b) { table 1; }""",
        "bif",
    )
    assert net.metadata == {
        "name": "My net",
        "comment": "one; two",
        "labels": {"b": "B // b"},
        "positions": {"a": (1, -2.5)},
    }


def test_function_max_stays_compact(read):
    with pytest.warns(UserWarning, match="'c' .* excludes the leak"):
        net = read(HEAD + MAX, "bif")
    causals = {"a": [[0.5, 0.5]], "b": [[0.6, 0.4], [0.2, 0.8]]}
    assert net.models["c"] == mncbn.NoisyMax(
        causals, leak=[0.9, 0.1], inactive={"a": "no", "b": "lo"}, order=["off", "on"]
    )


def test_missing_tables_are_uniform_with_one_warning(read):
    text = HEAD + "probability (c | b) { } variable d { type discrete[4] { w, x, y, z }; }"
    with pytest.warns(UserWarning, match="'c', 'd'; they are taken as uniform") as caught:
        net = read(text, "bif")
    assert [warning.filename.endswith("conftest.py") for warning in caught] == [True]
    assert net.table("c").tolist() == [[0.5, 0.5]] * 3
    assert net.table("d").tolist() == [0.25] * 4


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("(no, hi)", "(no, lo)", 11, "a=no, b=lo is already on line 9"),
        ("(no, hi) 0.7, 0.3;", "", 7, "a=no, b=hi is missing"),
        ("(no, hi)", "(no, high)", 11, "no state 'high'. Did you mean 'hi'"),
        ("(no, hi)", "(no)", 11, "names 1 state"),
        ("5e-1 .5", "5e-1 .25 .25", 14, "has 3 number"),
        ("0.2;\n", "nan;\n", 13, "but found 'nan'"),
        ("0.7, 0.3", "0.7, 0.3.1", 11, "but found '0.3.1'"),
        ("0.7, 0.3;", "0.7, 0.3", 11, "Expected .* a row such as"),
        ("(no, hi) 0.7, 0.3;", "table 1;", 7, "gives every row"),
        ("table 0.4, 0.6", "table 0,4 0,6", 5, "has 4 number"),
        ("table 0.4, 0.6;", "table 0.4, 0.6; table 1 0;", 5, "second 'table'"),
        ("probability ( b )", "probability ( a )", 6, "already has a model on line 5"),
        ("variable c", "variable a", 4, "already declared on line 2"),
        ("| a, b", "| a, B", 7, "'B' is not declared. Did you mean 'b'"),
        ("[ 3 ]", "[ 4 ]", 3, "declared with 4 states, but lists 3"),
        ("discrete [ 3 ]", "discreet [ 3 ]", 3, "Expected 'discrete', but found 'discreet'"),
        ("*/", "", 12, "comment never ends"),
        (".5;\n}", ".5;", 14, "but the file ends"),
        (ROWS, MAX.replace("(no, mid)", "(yes, mid)"), 7, "needs the row for a=no, b=mid"),
        (ROWS, MAX.replace("}", "(yes, hi) 0 1; }"), 13, "at most one parent active"),
        (ROWS, MAX.replace("}", "default 0 1; }"), 13, "takes no default"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_parse_errors_give_the_line(read, old, new, line, message):
    with pytest.raises(mncbn.ParseError, match=message) as caught:
        read((HEAD + ROWS).replace(old, new), "bif")
    assert caught.value.line == line


@pytest.mark.parametrize(
    ("old", "new", "variable", "message"),
    [
        ("0.7, 0.3", "0.7, 0.7", "c", "line 7: .* a=no, b=hi.* sums to 1.4"),
        ("lo, mid, hi", "lo, lo, hi", "b", "line 3: 'lo' stands more than once"),
        ("( a ) { table", "( a | a ) { default", "a", "line 5: .* cycle"),
        ("( b ) {", "( b | a, a ) {", "b", "line 6: .* more than once"),
    ],
)
def test_model_errors_give_the_line(read, old, new, variable, message):
    with pytest.raises(mncbn.ModelError, match=rf"model\.bif, {message}") as caught:
        read((HEAD + ROWS).replace(old, new), "bif")
    assert caught.value.variable == variable


@pytest.mark.parametrize("kind", ["continuous", "decision [ 2 ] { go, stay }", "utility"])
def test_other_types_are_refused_by_name(read, kind):
    text = HEAD + f"variable d {{ type {kind}; }}\nprobability (d) {{ normal(0, 1); }}"
    with pytest.raises(mncbn.ParseError, match=rf"line 7: .* {kind.split()[0]} node\(s\) 'd'"):
        read(text, "bif")


def test_another_function_is_not_taken_for_a_table(read):
    text = HEAD + MAX.replace("function max;", "function min; default 0.5 0.5;")
    with pytest.raises(mncbn.ParseError, match="line 8: 'c' has the function 'min'"):
        read(text, "bif")


def wide(states, parents, body):
    names = [f"p{i}" for i in range(parents)]
    kind = f"type discrete[{states}] {{ {', '.join(map(str, range(states)))} }};"
    variables = "".join(f"variable {name} {{ {kind} }}" for name in ["c", *names])
    return f"{variables}\nprobability (c | {', '.join(names)}) {{ {body} }}"


@pytest.mark.parametrize(
    "text", [wide(2, 40, ""), wide(2, 40, "table 1;"), wide(1, 70, "table 1;")], ids=str.__len__
)
def test_a_huge_table_is_refused_before_it_is_built(read, text):
    with pytest.raises(mncbn.TooLargeError, match="line 2: The full table of 'c'"):
        read(text, "bif")


def test_a_default_row_needs_no_full_table(read):
    with pytest.warns(UserWarning, match="uniform"):
        assert read(wide(2, 40, "default 0.5 0.5;"), "bif").params["c"].shape == (1, 2)


def test_damaged_files(damage):
    damage(
        HEAD + ROWS + MAX.replace("( c", "( d") + 'variable "d" { type discrete[2] {0 1}; }', "bif"
    )


@pytest.mark.parametrize("name", ["alarm", "hepar2", "sachs", "water", "win95pts"])
def test_tables_equal_pyagrums(tmp_path, name):
    pyagrum = pytest.importorskip("pyagrum")
    path = data_path(f"bnlearn/{name}.bif.gz")
    (tmp_path / "plain.bif").write_bytes(gzip.decompress(path.read_bytes()))
    net, theirs = mncbn.load(path), pyagrum.loadBN(str(tmp_path / "plain.bif"))
    assert set(net.variables) == theirs.names()
    for child, states in net.variables.items():
        assert states == tuple(theirs.variable(child).labels())
        cpt = theirs.cpt(child)
        axes = [cpt.names[::-1].index(axis) for axis in (*net.parents(child), child)]
        # pyAgrum reads numbers in single precision.
        np.testing.assert_allclose(net.table(child), cpt.toarray().transpose(axes), atol=1e-6)


@pytest.mark.parametrize("name", ["a", '"a"'])
def test_a_wrong_count_of_states_is_blamed_on_its_own_line(read, name):
    with pytest.raises(mncbn.ParseError, match=r"line 4: 'a' is declared with 3 states"):
        read(f"\nvariable {name} {{\n\n  type discrete [ 3 ] {{ no, yes }};\n}}\n", "bif")
