"""A planner's answer, written once and shown as tables, JSON, Markdown or a report."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Literal, NamedTuple

from cyclopts import Parameter

from hostler.cli import markdown, unchecked
from hostler.cli.options import Options, ShowAll
from hostler.cli.output import print_json, print_line, print_section
from hostler.cli.report import Report, ReportFile
from hostler.objects import Document

_Output = Annotated[Literal["table", "json", "markdown"], Parameter(alias="-o")]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class AnswerOptions(Options):
    """For a command that ends in `deliver`."""

    output: _Output = "table"  # type: ignore[assignment]
    """The form of the result. Markdown is short, for a pull request's comment."""
    report: ReportFile = None
    show_all: ShowAll = False


class Table(NamedTuple):
    """`headings` are in lower case, and differ. A table with no rows is not shown.

    The terminal shows no `title`, so the first heading should say what the rows are.
    """

    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[str | int]]


@dataclass(frozen=True)
class Answer:
    """`result` is the JSON. `remarks` follow the `verdict`. A report's map frames the `marked` nodes, and
    only a report has room for the `details`."""

    command: str
    is_yes: bool
    verdict: str
    result: object
    tables: Sequence[Table] = ()
    remarks: Sequence[str] = ()
    figures: Mapping[str, str | float] = field(default_factory=dict)
    marked: Sequence[str] = ()
    mark_meaning: str = ""
    moment: str = "before the plan"
    details: Sequence[Table] = ()


async def deliver(answer: Answer, options: AnswerOptions, scene: Callable[[], Awaitable[Document]]) -> bool:
    """Print the answer, write any report, and return whether it is a yes. Say all warnings before this."""
    if options.output == "json":
        print_json(answer.result)
    elif options.output == "table":
        for _, headings, rows in answer.tables:
            print_section([heading.upper() for heading in headings], rows, options.show_all)
        print_line(answer.verdict, style="bold")
        for remark in answer.remarks:
            print_line(remark)
    await share(answer, options, scene)
    return answer.is_yes


async def share(answer: Answer, options: AnswerOptions, scene: Callable[[], Awaitable[Document]]) -> None:
    """Write any report, and print any Markdown. That comes last, so that no failure follows its yes."""
    answer, caveats = _with_caveats(answer)
    if options.report is not None:
        _report(answer, caveats).write(options.report, await scene())
    if options.output == "markdown":
        comment = partial(_markdown, answer, caveats)
        print(comment(None) if options.show_all else markdown.fitted(comment))


def _markdown(answer: Answer, caveats: Sequence[str], limit: int | None) -> str:
    blocks = [
        markdown.headline(answer.command, answer.is_yes, answer.verdict),
        markdown.paragraphs(answer.remarks, limit),
        *(markdown.table(*table, limit) for table in answer.tables if table.rows),
        markdown.bullets(caveats, limit),
    ]
    return "\n".join(filter(None, blocks))


def _report(answer: Answer, caveats: Sequence[str]) -> Report:
    notes = Table("Notes", ["note"], [(line,) for line in (*answer.remarks, *caveats)])
    records = {
        title: [dict(zip(headings, row, strict=True)) for row in rows]
        for title, headings, rows in (notes, *answer.tables, *answer.details)
    }
    page = Report(answer.command, answer.verdict, answer.moment, answer.figures, records)
    return replace(page, marked=answer.marked, mark_meaning=answer.mark_meaning)


def _with_caveats(answer: Answer) -> tuple[Answer, list[str]]:
    """Markdown and reports are read without standard error and the exit status, so they repeat both."""
    left_out = unchecked.current()
    if answer.is_yes and left_out.forbids_yes:
        answer = replace(answer, is_yes=False, verdict=f"Not checked in full. {answer.verdict}")
    return answer, [*filter(None, [left_out.refusal]), *left_out.said]
