"""``--report FILE.html``: an answer and its cluster, for a reader who did not see the terminal."""

import shlex
import sys
from datetime import datetime
from importlib.metadata import version

import msgspec

from hostler.cli import transcript
from hostler.cli.answer import Answer, Table
from hostler.cli.grading import grade, messages
from hostler.cli.options import is_kubectl_plugin
from hostler.cli.output import redacted, safe
from hostler.manifests.saving import write_whole
from hostler.objects import Document

_QUESTIONS = {
    "explain": "Would each of these pods get a node?",
    "simulate": "Does every pod get a node, and run?",
    "defragment": "Can moves let all the pending pods start?",
    "rollout": "Does this change apply with no failure?",
    "capacity": "Does at least one more copy fit?",
    "drain": "Can these nodes go?",
    "upgrade": "Can these nodes be replaced in turn?",
    "overview": "How full is the cluster?",
    "outage": "Does every workload recover if these nodes die?",
    "audit": "Does the cluster pass the audit?",
    "scale-up": "Can new nodes take all the pending pods?",
    "consolidate": "Which nodes can be emptied together?",
    "load": "Does every pod of the stream get a node?",
    "replay": "How does this profile do on the trace?",
}
"""What the yes or no at the top of a report answers."""


def write_report(answer: Answer, scene: Document, path: str) -> None:
    from hostler.service.page.document import report_page  # the HTTP stack is slow to import

    run, said = transcript.current(), messages(answer)
    unchecked = Table("Not checked", ["object"], [(name,) for name in run.unchecked], is_bad=True)
    failure_count = {"Failures": len(said["failure"])} if answer.figures and said["failure"] else {}
    program = ["kubectl", "hostler"] if is_kubectl_plugin() else ["hostler"]
    data = {
        "command": answer.command,
        "question": _QUESTIONS[answer.command],
        "is_yes": answer.is_yes,
        "grade": grade(answer)._asdict(),
        "verdict": answer.verdict,
        "remarks": answer.remarks,
        "messages": said,
        "figures": {**failure_count, **answer.figures},
        "figures_moment": answer.figures_moment,
        "tables": [
            {"title": each.title, "headings": each.headings, "rows": each.rows, "is_bad": each.is_bad}
            for each in (*answer.tables, *answer.details, unchecked)
            if each.rows
        ],
        "charts": answer.charts,
        "map": answer.map._asdict(),
        "asked": {
            "command_line": " ".join(map(_quoted, [*program, *run.arguments])),
            "inputs": [(flag, safe(name)) for flag, name in run.inputs],
            "hostler_version": version("hostler"),
            "kubernetes_version": run.versions_in_words,
            "date": datetime.now().astimezone().isoformat(" ", "seconds"),
        },
    }
    text = redacted(msgspec.json.encode(data | scene).decode())
    write_whole(report_page(msgspec.Raw(text.encode())).encode(), path)
    print(safe(f"note: wrote the report {path}"), file=sys.stderr)  # It is no part of the answer.


def _quoted(argument: str) -> str:
    """What is not printable, such as a file name that is not UTF-8, is spelt in bytes."""
    if argument.isprintable():
        return shlex.quote(argument)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in argument.encode(errors="surrogateescape")) + "'"
