"""A command's one result. `delivery` shows it as tables, JSON, Markdown or a report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from cyclopts import Parameter

from hostler.cli.options import Form, Options, ReportFile, ShowAll
from hostler.cli.output import counted
from hostler.cli.transcript import Transcript
from hostler.wording import some

if TYPE_CHECKING:
    from hostler.load.timeline import Chart


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Forms:
    """How an answer is to be delivered."""

    output: Form = "table"
    """The form of the result. Markdown is short, for a pull request's comment."""
    report: ReportFile = None
    show_all: ShowAll = False


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class AnswerOptions(Forms, Options):
    """For a command that reads a cluster and ends in `deliver`."""


class Table(NamedTuple):
    """A table with no rows is not shown. One that `is_bad` lists what goes wrong.

    The terminal shows no `title`, so the first heading should say what the rows are. It shows any `summary`
    in the table's place, unless it is asked for all.
    """

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str | int]]
    is_bad: bool = False
    summary: "Table | None" = None


class Map(NamedTuple):
    """A report shows the cluster at `moment`, coloured by `resource`. `meaning` is true of each node that is
    `marked`."""

    moment: str
    marked: Sequence[str] = ()
    meaning: str = ""
    resource: str = "cpu"


class Waiver(NamedTuple):
    """Something that a flag told the command to overlook. `name` is for the JSON, and `what` for the verdict.

    `overridden` has the pods that it would have stopped, each with the reason.
    """

    name: str
    what: str
    overridden: Sequence[tuple[str, str]] = ()
    remark: str = ""


@dataclass(frozen=True)
class Answer:
    """`result` is the JSON. `remarks` follow the `verdict`. `failures` are reasons for a no that are in no
    table. A command that `only_measures` asks no question of yes or no.

    Only a report has room for the `details`, the `charts`, and the `figures`, which hold at `figures_moment`.
    """

    command: str
    is_yes: bool
    verdict: str
    result: object
    map: Map
    tables: Sequence[Table] = ()
    remarks: Sequence[str] = ()
    failures: Sequence[str] = ()
    waivers: Sequence[Waiver] = ()
    only_measures: bool = False
    details: Sequence[Table] = ()
    charts: "Sequence[Chart]" = ()
    figures: Mapping[str, str | float] = field(default_factory=dict)
    figures_moment: str = ""

    def with_failures(self, failures: Sequence[str]) -> "Answer":
        """A no, if there are any. Each starts with its object's name and a colon."""
        if not failures:
            return self
        lead = f"{counted(len(failures), 'failure')}: {some([each.partition(': ')[0] for each in failures])}."
        return replace(self, is_yes=False, verdict=f"{lead} {self.verdict}", failures=failures)

    def qualified(self, run: Transcript) -> "Answer":
        """With all that was waived or left unchecked spelt out. Its `is_yes` is then the exit status."""
        waivers, verdict, shown = [*self.waivers], self.verdict, self.map
        if run.unchecked and run.allows_unchecked:
            remark = f"Not checked, as --allow-unchecked permits: {some(run.unchecked, 10)}."
            waivers.append(Waiver("unchecked", counted(len(run.unchecked), "unchecked object"), (), remark))
        if waivers:
            verdict += f" This ignores {' and '.join(each.what for each in waivers)}."
        if run.refused:
            verdict = f"A quota refuses part of the input. {verdict}"
        if run.refusal:
            verdict = f"Not checked in full. {verdict}"
        if self.is_yes and (waivers or run.failures):
            shown = shown._replace(meaning=f"{shown.meaning}, as far as was checked")
        overridden = [row for each in waivers for row in each.overridden]
        return replace(
            self,
            is_yes=self.is_yes and not run.failures,
            verdict=verdict,
            map=shown,
            tables=[
                *self.tables,
                Table("Pods that only --ignore lets go", _OVERRIDDEN, overridden, is_bad=True),
            ],
            remarks=[*(each.remark for each in waivers if each.remark), *self.remarks],
            failures=[*self.failures, *run.failures],
            waivers=waivers,
        )


_OVERRIDDEN = "overridden", "what would stop its eviction"
