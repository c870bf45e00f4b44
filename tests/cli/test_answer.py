"""Markdown and reports are read without the terminal, so they must say all that it did."""

from unittest.mock import AsyncMock, Mock

import pytest
from markdown_it import MarkdownIt

from hostler.cli import markdown
from hostler.cli.answer import Answer, Forms, Map, Table
from hostler.cli.delivery import deliver
from hostler.testing import make_node, make_pod
from tests.cli.test_report import data_of

NODES = [make_node("a"), make_node("b")]
OPERATOR = """
apiVersion: example.com/v1
kind: Cache
metadata: {name: hot}
spec: {template: {spec: {containers: [{name: main, image: cache}]}}}
"""


def test_markdown_has_the_verdict_and_the_first_rows(hostler):
    pods = [make_pod(f"p{n:02}", node_name="a") for n in range(12)]
    ran = hostler("drain", "a", "-o", "markdown", objects=[*NODES, *pods])
    assert ran.status == 1
    assert ran.out.startswith("### ❌ `hostler drain`: Node a cannot go")
    assert (ran.out.count("| default/p"), "And 2 more." in ran.out) == (10, True)
    assert (
        hostler("drain", "a", "-o", "markdown", "--all", objects=[*NODES, *pods]).out.count("| default/p")
        == 12
    )


def test_what_was_not_checked_is_no_yes_in_any_form(hostler, tmp_path):
    (operator := tmp_path / "operator.yaml").write_text(OPERATOR)
    arguments = "drain", "a", "-f", operator, "-o", "markdown", "--report", (report := tmp_path / "r.html")
    ran = hostler(*arguments, objects=[*NODES, make_pod("giant", cpu=999)])
    page = data_of(report)
    assert ran.status == 1
    assert ran.out.startswith("### ❌ `hostler drain`: Not checked in full.")
    assert page["verdict"].startswith("Not checked in full.")
    assert page["map"]["meaning"] == "can go, as far as was checked"
    assert page["messages"]["failure"] == [ran.err.splitlines()[-1]]
    assert hostler(*arguments[:4], objects=NODES).out.startswith("Not checked in full.")
    assert hostler(*arguments[:4], "-o", "json", objects=NODES).json["is_yes"] is False
    allowed = hostler(*arguments, "--allow-unchecked", objects=NODES).out
    assert allowed.startswith("### ⚠️ `hostler drain`: Yes, with 1 warning and checks turned off.")
    assert "This ignores 1 unchecked object." in allowed.splitlines()[0]


@pytest.mark.parametrize("command", [("drain", "a"), ("explain",)])
def test_a_report_that_cannot_be_written_leaves_no_yes(hostler, tmp_path, monkeypatch, command):
    monkeypatch.setattr("hostler.cli.report.write_whole", Mock(side_effect=OSError("the disk is full")))
    ran = hostler(*command, "-o", "markdown", "--report", tmp_path / "r.html", objects=NODES)
    assert (ran.status, ran.out) == (3, "")


@pytest.mark.parametrize(("text", "shown_count"), [("a", 10), ("a@b " * 100, 5)])
async def test_a_comment_is_short_enough_to_post(capsys, text, shown_count):
    tables = [Table(title, ["a", "b", "c"], [[text] * 3] * 50) for title in "xyz"]
    answer = Answer("explain", False, "No.", None, Map("now"), tables, [text] * 5000)
    await deliver(answer, Forms(output="markdown"), AsyncMock())
    comment = capsys.readouterr().out
    assert len(comment) <= 65_536
    assert comment.count(f"And {50 - shown_count} more.") == 3
    assert f"And {5000 - shown_count:,} more." in comment


@pytest.mark.parametrize(
    "text",
    [
        *("a|b", "<img src=x>", "[a](b)", "*a* `b` _c_ ~~d~~", "&amp;", "a\\", "![a](b)"),
        *("# a", "- a", "1. a", "1.", " # a", "  - a", "    a"),
    ],
)
def test_text_stays_text(text):
    parser = MarkdownIt().enable(["table", "strikethrough"])
    for block in markdown.paragraphs([text], None), markdown.table("t", ["h"], [[text]], None):
        shown = [token for token in parser.parse(block) if token.type == "inline"][-1]
        assert [(child.type, child.content) for child in shown.children] == [("text", text.strip())]


def test_nobody_is_mentioned_and_nothing_is_linked():
    assert markdown.paragraphs(["@team, see #1 at https://www.example.com"], None) == (
        "@<!---->team, see #<!---->1 at https:<!---->//www<!---->.example.com\n"
    )
    assert markdown.paragraphs(["gh-7 a@-b.io :white_check_mark: gpu:NoSchedule"], None) == (
        "gh-<!---->7 a@<!---->-b.io :<!---->white\\_check\\_mark: gpu:NoSchedule\n"
    )
