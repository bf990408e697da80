"""`query`, `mpe`, `decide` and `sample`, whose results have a row for each case.

Tables need pandas and pyarrow, which one case does without, so their modules are imported late.
"""

from __future__ import annotations

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import mncbn
from mncbn.cli import options
from mncbn.cli.evidence import parse_findings
from mncbn.cli.options import option
from mncbn.cli.output import aligned, refuse_overwriting, write_json, write_text
from mncbn.compiler.formats.common.files import extension
from mncbn.evidence.scale_names import written
from mncbn.ir.errors import MncbnError, listing
from mncbn.ir.values import Variables
from mncbn.options import checked_names

#: The most states in a chunk of draws. The draws depend on it, so no machine may differ.
_CHUNK_CELLS = 2**22
#: Each chunk's seed lies this far above the last one's, so two runs never share a chunk's seed.
_SEEDS = 2**64

Output = Annotated[
    Path | None,
    option("-o --output FILE", "Write the results here, in the format of the file's extension."),
]
Errors = Annotated[
    Literal["raise", "flag"],
    option("--errors", "Stop at a bad cell, or leave the results of its case or sequence empty."),
]

Steps = Annotated[int | None, option("--steps N", "Over time: the number of steps.", min=0)]
HeldOut = Annotated[
    list[str] | None,
    option(
        "--hold-out NAME",
        "A variable whose column is the answer key, and not evidence; repeat for more.",
    ),
]
Filter = Annotated[
    bool, option("--filter", "Of a network over time: use no findings from later rows.")
]
Decision = Annotated[
    str | None,
    option(
        "-d --decision NAME",
        "With --cases: the decision to score. Default: the first that has no column.",
    ),
]
Count = Annotated[
    int | None, option("-n --count N", "The number of draws. Default: 1000, or 1 sequence.", min=0)
]
Seed = Annotated[
    int, option("--seed SEED", "The same seed gives the same draws.", min=0, max=_SEEDS - 1)
]


@options.with_planning("nat", "tree", "dtype", "backend")
def query(
    model: options.Model,
    findings: options.Findings = None,
    actions: options.Actions = None,
    targets: options.Targets = None,
    cases: options.CasesFile = None,
    observed: options.Observed = None,
    hold_out: HeldOut = None,
    by: options.By = None,
    filtered: Filter = False,
    output: Output = None,
    as_json: options.Json = False,
    errors: Errors = "raise",
    **planning: Any,
) -> None:
    """Give the posteriors of one case, or of each case in a table.

    With --cases, the result has a row per case: the table's id columns, a column NAME=STATE for
    each state of each target, the mean and std of each numeric one, and log_evidence. Findings
    given with -e hold in every case. For a network over time, each row is a step. In an
    influence diagram, the decisions follow their best policy.
    """
    as_json = _wants_json(as_json, output, cases)
    refuse_overwriting(output, [model, cases])
    net, case = options.loaded(model, findings, actions, by=by, filter=filtered)
    held_out = checked_names(hold_out or (), net.variables, "--hold-out")
    if both := [name for name in held_out if name in case or name in (observed or ())]:
        raise MncbnError(
            f"--hold-out keeps {listing(both)} from being evidence, but -e or --observed makes it "
            "so. Drop one of the two."
        )
    compile_for = partial(mncbn.compile, net, targets=targets or None, **planning)
    program = compile_for(observed=observed or None)
    if cases is None:
        _check_one_case(net)
        _write_posterior(program.query(case), output, as_json)
        return

    from mncbn.cli import results, scoring, tables

    width = sum(len(net.variables[name]) for name in program.targets)
    file = scoring.CaseFile(cases, net, case, width, observed, by, held_out)
    if not (targets or observed or held_out):
        file.watch_for_keys()
    narrow: Any = compile_for(observed=file.observed)
    method = narrow.filter if filtered else narrow.query_batch
    ask = partial(method, errors=errors, **({} if by is None else {"by": by}))
    answers = file.scored(lambda rows: results.posteriors(ask(rows), rows, held_out))
    tables.write_table(answers, output)


@options.with_planning("nat", "tree", "dtype", "backend")
def mpe(
    model: options.Model,
    findings: options.Findings = None,
    actions: options.Actions = None,
    cases: options.CasesFile = None,
    observed: options.Observed = None,
    by: options.By = None,
    output: Output = None,
    as_json: options.Json = False,
    errors: Errors = "raise",
    **planning: Any,
) -> None:
    """Give the most probable explanation of one case, or of many.

    With --cases, the result has a row per case: the table's id columns, the state of each variable,
    and log_probability. Findings given with -e hold in every case.
    """
    as_json = _wants_json(as_json, output, cases)
    refuse_overwriting(output, [model, cases])
    net, case = options.loaded(model, findings, actions, by=by)
    compile_for = partial(mncbn.compile, net, **planning)
    program = compile_for(observed=observed or None)
    if cases is None:
        _check_one_case(net)
        _write_explanation(program.mpe(case), net.variables, output, as_json)
        return

    from mncbn.cli import results, scoring, tables

    file = scoring.CaseFile(cases, net, case, len(net.variables), observed, by)
    answer = partial(results.explanations, compile_for(observed=file.observed), by, errors)
    tables.write_table(file.scored(answer), output)


@options.with_planning("nat", "tree", "backend")
def decide(
    model: options.Model,
    findings: options.Findings = None,
    steps: Steps = None,
    cases: options.CasesFile = None,
    decision: Decision = None,
    output: Output = None,
    as_json: options.Json = False,
    errors: Errors = "raise",
    **planning: Any,
) -> None:
    """Give the best policy of an influence diagram.

    With --cases, the result has a row per case: the table's id columns, the choice, and a column
    NAME=OPTION with each option's expected utility. Findings given with -e hold in every case.
    A network over time is unrolled for --steps, and its names then have their step, as in wear[0].
    """
    as_json = _wants_json(as_json, output, cases)
    refuse_overwriting(output, [model, cases])
    net, _ = options.loaded(model, None, steps=steps)
    if not (net.decisions or net.utilities):
        raise MncbnError(f"{model} has no decisions and no utilities. Use mncbn query.")
    if isinstance(net, mncbn.DynamicNetwork):
        if steps is None:
            raise MncbnError("A network over time needs --steps N, the steps to decide for.")
        net = net.unroll(steps)
    case = parse_findings(findings or (), net.variables)
    if cases is None:
        if decision:
            raise MncbnError("--decision goes with --cases. Without it, every decision is solved.")
        answer = mncbn.compile(net, **planning).decide(case)._as_json()
        write_json(answer, output) if as_json else write_text(_policy_text(answer), output)
        return

    from mncbn.cli import results, scoring, tables

    width = max((len(net.variables[name]) for name in net.decisions), default=1)
    file = scoring.CaseFile(cases, net, case, width)
    decision = decision or next((name for name in net._known if name not in file.observed), None)
    if decision is None:
        raise MncbnError(
            f"Every decision has a column or a finding. Name one of {listing(net.decisions)} with "
            "--decision, to score its options."
        )
    program = mncbn.compile(net, observed=[n for n in file.observed if n != decision], **planning)
    tables.write_table(
        file.scored(partial(results.scored_options, program, decision, errors)), output
    )


@options.with_planning("nat", "tree")
def sample(
    model: options.Model,
    count: Count = None,
    steps: Steps = None,
    seed: Seed = 0,
    findings: options.Findings = None,
    actions: options.Actions = None,
    output: Output = None,
    **planning: Any,
) -> None:
    """Draw independent cases from the exact posterior.

    The result has a row per draw and a column per variable.
    """
    from mncbn.cli.tables import write_table

    refuse_overwriting(output, [model])
    net, _ = options.loaded(model, None, actions, steps=steps)
    if isinstance(net, mncbn.DynamicNetwork):
        if steps is None or findings:
            raise MncbnError("A network over time is sampled with --steps N, and without -e.")
        count = 1 if count is None else count
        write_table([mncbn.compile(net, **planning).sample(steps, count, seed=seed)], output)
        return
    count = 1000 if count is None else count
    case = parse_findings(findings or (), net.variables)
    program = mncbn.compile(net, **planning)
    rows = max(_CHUNK_CELLS // len(net.variables), 1)
    chunks = (
        program.sample(min(rows, count - start), case, seed=seed + number * _SEEDS)
        for number, start in enumerate(range(0, max(count, 1), rows))  # No draws: just a header.
    )
    write_table(chunks, output)


def _wants_json(asked: bool, output: Path | None, cases: Path | None) -> bool:
    """Say whether `--json` or the output's extension asks for JSON, which holds one case."""
    wanted = asked or (output is not None and extension(output) == ".json")
    if wanted and cases:
        raise MncbnError("JSON is for one case. With --cases, write CSV, TSV or Parquet.")
    return wanted


def _check_one_case(net: object) -> None:
    if isinstance(net, mncbn.DynamicNetwork):
        raise MncbnError("A network over time needs --cases, a table with a row for each step.")


def _write_posterior(posterior: mncbn.Posterior, output: Path | None, as_json: bool) -> None:
    if as_json:
        write_json(posterior._as_json(), output)
    elif output:
        from mncbn.cli import results, tables

        tables.write_table([results.with_moments(posterior)], output)
    else:
        answer, rows = posterior._as_json(), []
        for name, marginal in answer["marginals"].items():
            for position, (state, p) in enumerate(marginal.items()):
                rows.append(("" if position else name, state, f"{p:.6g}"))
            if name in answer.get("mean", ()):
                rows += [("", f"({word})", f"{answer[word][name]:.6g}") for word in ("mean", "std")]
        write_text(
            "\n".join([*aligned(rows), "", f"log_evidence  {posterior.log_evidence:.6g}"]), None
        )


def _write_explanation(
    best: mncbn.Explanation, variables: Variables, output: Path | None, as_json: bool
) -> None:
    chosen = list(best.assignment.items())
    if as_json:
        states = {n: written(variables[n])[variables[n].index(state)] for n, state in chosen}
        write_json(asdict(best) | {"assignment": states}, output)
    elif output:
        from mncbn.cli import results, tables

        tables.write_table([results.explanation(best, variables)], output)
    else:
        write_text(
            "\n".join([*aligned(chosen), "", f"log_probability  {best.log_probability:.6g}"]), None
        )


def _policy_text(answer: dict[str, Any]) -> str:
    lines = []
    for name, rules in answer["policy"].items():
        rows = []
        for rule in rules:
            when = ", ".join(map("=".join, rule["situation"].items()))
            values = (f"{option}: {value:.7g}" for option, value in rule["options"].items())
            rows.append(
                [f"  if {when}" if when else "  always", f"choose {rule['choice']}", *values]
            )
        lines += [name, *aligned(rows), ""]
    lines.append(f"expected utility  {answer['expected_utility']:.7g}")
    if not answer["optimal"]:
        lines.append("This is the best policy that a search found; a better one may exist.")
    return "\n".join(lines)
