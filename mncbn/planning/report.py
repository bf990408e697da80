"""The report of what each stage of the compiler made."""

from __future__ import annotations

from mncbn.compiler.compilation import Compilation
from mncbn.ir.errors import listing
from mncbn.ir.model import Model
from mncbn.ir.networks.kinds import Compilable
from mncbn.ir.plan.cost import Cost
from mncbn.ir.plan.junction import JunctionTree
from mncbn.ir.text import abridged, quantity
from mncbn.ir.values import Variables
from mncbn.planning import nested_jointrees
from mncbn.planning.job import Job


class Report(str):
    """Text that shows as it prints, at a prompt or in a notebook."""

    def __repr__(self) -> str:
        return str(self)


class PlanReport(Report):
    """The text that `Program.explain` returns: what each stage of the compiler made.

    >>> "Junction tree" in program.explain()
    True
    """

    #: In a pickle, the text of the nesting takes its place.
    _tree: JunctionTree | str

    def nesting(self) -> str:
        """Return the jointree that is nested in each clique, with its space and time.

        >>> text = program.explain().nesting()
        """
        tree = self._tree
        return Report(tree if isinstance(tree, str) else nested_jointrees.describe(tree))

    def __getstate__(self) -> dict[str, str]:
        return {"_tree": str(self.nesting())}


def cost_of(job: Job) -> Cost:
    """Return what one case takes."""
    needs, tree = job.footprint, job.compilation.tree
    largest = tree.graph.size(tree.largest)
    return Cost(needs.case_flops, needs.peak_bytes(job._dtype.itemsize), largest, needs.case_steps)


def explain(net: Compilable, job: Job) -> PlanReport:
    """Describe the way from `net` to a job's plan."""
    model, compilation = net._model, job.compilation
    sections = [
        repr(net).strip("<>"),
        "\n  ".join([f"Planned for {compilation.pattern}.", *compilation.notes]),
        *(_families(model, net.variables, compilation) if model.families else ()),
        repr(compilation.tree.graph),
        repr(compilation.tree),
        repr(compilation.plan),
        f"Cost per case: {cost_of(job)}",
    ]
    report = PlanReport("\n\n".join(sections))
    report._tree = compilation.tree
    return report


def _families(model: Model, variables: Variables, compilation: Compilation) -> list[str]:
    """Tell of the user's own families: a plan may have others, for utilities and policies."""
    names = [name for name in variables if name in model.families]
    kept = {name: choice for name, choice in compilation.choices.items() if name in model.families}
    dropped = [name for name in names if name not in kept]
    lowered = [
        f"{name}: {model.written_as[name].__name__}, {choice} "
        f"({model.families[name].rows.size:,} numbers for a table of "
        f"{quantity(model.families[name].table_size)})"
        for name, choice in kept.items()
        if choice != "table"
    ]
    return [
        f"Pruning: {len(kept):,} families kept, {len(dropped):,} dropped"
        + (f" ({listing(dropped)})" if dropped else ""),
        "\n  ".join([f"Lowering: {len(lowered):,} compact families", *abridged(lowered)]),
    ]
