"""An `Answer` to the terminal, as JSON or Markdown, and to a report."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from hostler.cli import markdown, transcript
from hostler.cli.answer import Answer, Forms, Table
from hostler.cli.grading import grade, messages
from hostler.cli.output import end_json, print_line, print_section, start_json
from hostler.cli.report import write_report
from hostler.objects import Document

Scene = Callable[[], Awaitable[Document]]


async def deliver(
    answer: Answer,
    forms: Forms,
    scene: Scene | None,
    *,
    print_tables: Callable[[Answer], None] | None = None,
    print_result: Callable[[object], None] = start_json,
) -> bool:
    """Print the answer, write any report, and return whether it is a yes. Say all warnings before this.

    `print_tables` is for a layout of the command's own, and `print_result` for JSON that is streamed.
    The report is written even if printing fails. Markdown comes last, so that no failure follows its yes.
    """
    full = answer.qualified(transcript.current())
    try:
        if forms.output == "json":
            print_result(full.result)
            end_json(_json_fields(full))
        elif forms.output == "table" and print_tables:
            print_tables(answer)
            if full.failures or full.waivers:
                _print_verdict(replace(full, remarks=[each.remark for each in full.waivers]))
        elif forms.output == "table":
            for table in full.tables:
                print_rows(table, forms.show_all)
            _print_verdict(full)
    finally:
        if forms.report is not None and scene:
            write_report(full, await scene(), forms.report)
    if forms.output == "markdown":
        comment = partial(_markdown, full)
        print(comment(None) if forms.show_all else markdown.fitted(comment))
    return full.is_yes


def print_rows(table: Table, show_all: bool) -> None:
    shown = table if show_all else table.summary or table
    headings = [heading.upper() for heading in shown.headings]
    print_section(headings, shown.rows, show_all, summarised=shown is not table)


def _print_verdict(answer: Answer) -> None:
    print_line(answer.verdict, style="bold")
    for remark in answer.remarks:
        print_line(remark)


def _json_fields(answer: Answer) -> Document:
    fields: Document = {"is_yes": answer.is_yes, "messages": messages(answer)}
    if answer.waivers:
        fields["ignored"] = [each.name for each in answer.waivers]
        fields["overridden"] = [
            {"pod": pod, "ignored": each.name, "reason": reason}
            for each in answer.waivers
            for pod, reason in each.overridden
        ]
    return fields


def _markdown(answer: Answer, limit: int | None) -> str:
    said = [f"{kind}: {line}" for kind, lines in messages(answer).items() for line in lines]
    blocks = [
        markdown.headline(answer.command, grade(answer), answer.verdict),
        markdown.paragraphs(answer.remarks, limit),
        *(markdown.table(each.title, each.headings, each.rows, limit) for each in answer.tables if each.rows),
        markdown.bullets(said, limit),
    ]
    return "\n".join(filter(None, blocks))
