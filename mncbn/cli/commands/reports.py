"""`why`, `explain` and `draw`, which show what lies behind an answer."""

from __future__ import annotations

import math
import sys
from pathlib import Path
from typing import Annotated, Any

import mncbn
from mncbn.cli import options
from mncbn.cli.evidence import parse_findings
from mncbn.cli.options import option
from mncbn.cli.output import aligned, refuse_overwriting, write_json, write_text
from mncbn.evidence.spelling import variable_named
from mncbn.independence.report import assumptions, optimised
from mncbn.independence.separation import on_paths
from mncbn.ir.errors import MncbnError
from mncbn.options import checked_event, checked_names
from mncbn.programs.static import Program
from mncbn.queries.why import Reasons

#: Findings that come from the model pass this conflict in at most one case of twenty.
_CONFLICT = math.log(20)

Event = Annotated[
    str,
    option(
        "-t --target NAME=STATE",
        "The state whose probability is to be explained. NAME alone takes its likeliest state.",
    ),
]
Independences = Annotated[
    bool, option("--independences", "Show what the graph assumes, instead of the stages.")
]
Nesting = Annotated[
    bool, option("--nesting", "Also show the steps inside each clique, with space and time.")
]
PictureFile = Annotated[
    Path | None,
    option(
        "-o --output FILE", "Write .svg, .png, .pdf or .dot. Default: DOT text on standard output."
    ),
]
Posteriors = Annotated[bool, option("--posteriors", "Show bars even without a finding.")]
Prior = Annotated[bool, option("--prior", "Show the prior beside each posterior.")]
Family = Annotated[str | None, option("--family NAME", "Show this variable's local model.")]
JunctionTree = Annotated[bool, option("--junction-tree", "Show the junction tree of the query.")]


@options.with_planning("nat", "tree", "backend")
def why(
    model: options.Model,
    target: Event,
    findings: options.Findings = None,
    actions: options.Actions = None,
    as_json: options.Json = False,
    **planning: Any,
) -> None:
    """Show how far each finding moved a posterior, and any conflict."""
    net, case = options.loaded(model, findings, actions)
    name, state = _event(target, net, case, planning)
    reasons = mncbn.compile(net, **planning).why((name, state), case)
    if as_json:
        write_json(reasons._as_json(name, state), None)
    else:
        write_text(_report(reasons, f"{name}={state}", case), None)


def _event(text: str, net: Any, case: dict[str, object], planning: Any) -> tuple[str, str]:
    if "=" not in text or variable_named(text, net.variables):
        name = variable_named(text, net.variables) or text
        program: Program = mncbn.compile(net, targets=[name], observed=list(case), **planning)
        return name, net.variables[name][program.query(case)[name].argmax()]
    ((name, state),) = parse_findings([text], net.variables, "-t").items()
    if not isinstance(state, str):
        raise MncbnError(f"-t names one state, as {name}=STATE.")
    return name, net.variables[name][checked_event((name, state), net.variables)[1]]


def _report(reasons: Reasons, event: str, case: dict[str, object]) -> str:
    lines = [f"P({event}) is {reasons.posterior:.6g}; with no findings, {reasons.prior:.6g}."]
    if len(reasons.findings):
        rows = [("finding", "without it", "impact")]
        for name, without, impact in reasons.findings.itertuples():
            finding = f"{name}={case[name]}" if isinstance(case[name], str) else name
            rows.append((finding, f"{without:.6g}", f"{round(impact, 12) + 0:+.6g}"))
        lines += ["", *aligned(rows)]
    if len(reasons.findings) > 1:
        verdict = "That is too little to doubt the findings."
        if reasons.conflict > _CONFLICT:
            verdict = "The findings seldom go together: one may be wrong, or the case a rare one."
        lines += ["", f"conflict  {round(reasons.conflict, 12) + 0:.3g}  {verdict}"]
    return "\n".join(lines)


@options.with_planning("nat", "tree", "dtype", "backend")
def explain(
    model: options.Model,
    findings: options.Findings = None,
    targets: options.Targets = None,
    observed: options.Observed = None,
    independences: Independences = False,
    nesting: Nesting = False,
    **planning: Any,
) -> None:
    """Show a query's stages and cost, or what the graph assumes.

    For why a posterior is what it is, use mncbn why.
    """
    if independences and nesting:
        raise MncbnError("--independences shows no plan, and so no --nesting. Drop one of the two.")
    net, case = options.loaded(model, findings)
    program = mncbn.compile(net, targets=targets or None, observed=observed or None, **planning)
    if independences:
        root = mncbn.hierarchy(net)
        query = {*(targets or ()), *(observed or ()), *case}
        sections = [assumptions(root), *([optimised(root, query)] if query else [])]
    else:
        report = program.explain(case or None)
        sections = [report, *([report.nesting()] if nesting else [])]
    if case and not independences:
        print("For how far each finding moves a posterior, use mncbn why.", file=sys.stderr)
    write_text("\n\n".join(sections), None)


@options.with_planning("nat", "tree")
def draw(
    model: options.Model,
    output: PictureFile = None,
    findings: options.Findings = None,
    actions: options.Actions = None,
    targets: options.Targets = None,
    posteriors: Posteriors = False,
    prior: Prior = False,
    family: Family = None,
    junction_tree: JunctionTree = False,
    **planning: Any,
) -> None:
    """Picture a network, one family or the junction tree.

    With -e, the network shows posteriors. With -t, it shows only the targets, the findings and
    the paths between them.
    """
    posteriors = posteriors or prior
    if family is not None and (findings or targets or posteriors or junction_tree):
        raise MncbnError(
            "--family goes with none of -e, -t, --posteriors, --prior and --junction-tree."
        )
    if posteriors and junction_tree:
        raise MncbnError("A junction tree shows no posteriors. Drop one of the two options.")
    refuse_overwriting(output, [model])
    net, case = options.loaded(model, findings, actions)
    wanted: Any = checked_names(targets, net.variables, "targets") if targets else None
    if wanted and not junction_tree:
        wanted = on_paths(net, [*wanted, *case])
    observed = list(case) if case or posteriors else None
    program = mncbn.compile(net, targets=wanted, observed=observed, **planning)
    if junction_tree:
        picture = mncbn.draw(program, junction_tree=True)
    else:
        posterior = program.query(case) if case or posteriors else None
        before = program.query() if prior else None
        picture = mncbn.draw(net, posterior, variables=wanted, prior=before, family=family)
    if output:
        picture.save(output)
    else:
        write_text(picture.dot, None)
