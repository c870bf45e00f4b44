"""Results to standard output, and all else to standard error.

Names, labels and messages come from the input, so no text is read as markup, and control codes are spelt out.
"""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hostler.cli import transcript
from hostler.wording import some

if TYPE_CHECKING:
    from rich.console import Console
    from structlog.typing import EventDict

MAX_ROWS = 40
_UNWRAPPED_WIDTH = 1 << 30
_URL_USER = re.compile(r'(?<=://)[^/\s"\\]+(?=@)')
_URL_SECRET = re.compile(r'([?&][\w-]*(?:token|key|secret|passw|sig|auth)[\w-]*=)[^&\s"\\]+', re.IGNORECASE)


def safe(text: str) -> str:
    """The text on one line, with nothing that a terminal would act on."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def redacted(text: str) -> str:
    """Without the credentials that a URL can hold, as in a plugin's error. JSON stays JSON."""
    return _URL_SECRET.sub(r"\1***", _URL_USER.sub("***", text))


def say(*lines: str) -> None:
    """Write to standard error."""
    transcript.current().record(*lines)
    print(*map(safe, lines), sep="\n", file=sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def nodes_named(names: Sequence[str], noun: str = "Node") -> str:
    """Such as ``Nodes a, b, c and 2 more``."""
    return f"{noun}{'s' * (len(names) != 1)} {some(names)}"


def money(amount: float | None) -> str:
    """In whatever unit the prices have. A dash if it is not known."""
    return "-" if amount is None else f"{amount:,.10g}"


def time_span(seconds: float) -> str:
    units = (("d", 86_400), ("h", 3600), ("min", 60))
    unit, length_s = next((each for each in units if seconds >= 2 * each[1]), ("s", 1))
    return f"{seconds / length_s:.1f} {unit}"


def warn(warnings: Sequence[str]) -> None:
    """Past `MAX_ROWS`, the terminal only counts them. A report has them all."""
    lines = [f"warning: {warning}" for warning in warnings]
    transcript.current().record(*lines)
    if len(lines) > MAX_ROWS:
        lines[MAX_ROWS:] = [f"warning: and {len(lines) - MAX_ROWS:,} more"]
    for line in lines:
        print(safe(line), file=sys.stderr)


def print_json(result: object) -> None:
    """A struct or a dict, on one line."""
    start_json(result)
    end_json({})


def start_json(result: object) -> None:
    """All but the closing brace."""
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(memoryview(msgspec.json.encode(result))[:-1])


def end_json(fields: Mapping[str, object]) -> None:
    """Close a result's outer object, after adding these, ``kubernetes_version`` and any ``unchecked``."""
    import msgspec

    run, last = transcript.current(), dict(fields)
    if run.versions:
        last["kubernetes_version"], run.has_named_versions = run.versions[0], True
    if run.unchecked:
        last["unchecked"] = run.unchecked
    sys.stdout.buffer.write(b"," * bool(last) + msgspec.json.encode(last)[1:] + b"\n")


def print_line(text: str = "", *, style: str = "", indent: int = 0, bullet: str = "") -> None:
    """A paragraph, wrapped only on a terminal. `style` is one of rich's, such as ``bold``."""
    from rich.text import Text

    console, paragraph = _console(), Text(safe(text), style)
    lead = " " * indent + bullet
    for line in paragraph.wrap(console, max(console.width - len(lead), 20)):
        line.rstrip()
        console.print(Text(lead) + line, soft_wrap=True)
        lead = " " * len(lead)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | int]], *, indent: int = 0) -> None:
    """Columns as kubectl lays them out, with whole numbers to the right. Nothing is ever cut short."""
    body = list(rows)
    is_number = [any(isinstance(row[i], int) for row in body) for i in range(len(headings))]
    cells = [headings, *([f"{c:,}" if isinstance(c, int) else safe(c) for c in row] for row in body)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        columns = zip(row, widths, is_number, strict=True)
        line = " " * indent + "  ".join(c.rjust(w) if right else c.ljust(w) for c, w, right in columns)
        if row is headings:
            _console().print(safe(line.rstrip()), style="bold", soft_wrap=True)
        else:
            print(line.rstrip())  # rich takes milliseconds a row


def print_section(
    headings: list[str], rows: Sequence[Sequence[str | int]], show_all: bool, *, summarised: bool = False
) -> None:
    """A table and a blank line, unless there are no rows. Past `MAX_ROWS`, the rest are only counted."""
    if not rows:
        return
    shown = rows if show_all else rows[:MAX_ROWS]
    print_table(headings, shown)
    if hidden := len(rows) - len(shown):
        print_line(f"... and {hidden:,} more; --all lists them", style="dim")
    elif summarised:
        print_line("--all lists every pod", style="dim")
    print_line()


@contextmanager
def progress(label: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """A passing bar, if standard error is a terminal. Call what it yields with each amount done."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = bars.TextColumn(label), bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn()
    with bars.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False, refresh_per_second=5
    ) as bar:
        task = bar.add_task(label, total=total)
        done = 0

        def advance(amount: int) -> None:
            nonlocal done
            done += amount
            bar.update(task, completed=done, total=total and max(total, done))  # controllers make more pods

        yield advance


def log_to_stderr(level: str = "warning", *, is_recorded: bool = False) -> None:
    """Send the library's logs to standard error, one line each. A service must not have them recorded."""
    import structlog

    run = transcript.current()

    def render(logger: object, method: str, entry: "EventDict") -> str:
        line = f"{entry.pop('level')}: {entry.pop('event')}"
        line += "".join(f" {key}={value}" for key, value in entry.items())
        if is_recorded:
            run.record(line)
        return safe(line)

    structlog.configure(
        processors=[structlog.processors.add_log_level, structlog.processors.format_exc_info, render],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )


def _console() -> "Console":
    from rich.console import Console

    class Plain(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError  # rich would exit with 1, which here means "no"

    width = None if sys.stdout.isatty() else _UNWRAPPED_WIDTH
    return Plain(markup=False, emoji=False, highlight=False, width=width)
