"""The answer of ``hostler load``, and its layout on a terminal."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import asdict

from hostler.cli.answer import Answer, Map, Table
from hostler.cli.delivery import print_rows
from hostler.cli.output import counted, print_line, print_table, say
from hostler.load import LoadReport, RateSearch
from hostler.load.timeline import Chart
from hostler.objects import Document

_SLOWEST_COUNT = 5
_FIGURES: dict[str, Callable[[LoadReport], str | int]] = {
    "placed": lambda report: report.placed_count,
    "pending": lambda report: report.pending_count,
    "victims": lambda report: report.preempted_count,
    "errors": lambda report: report.error_count,
    "pods a second": lambda report: f"{report.pods_per_second:,.1f}",
    "p50, ms": lambda report: f"{report.latency_ms.p50:,.1f}",
    "p99, ms": lambda report: f"{report.latency_ms.p99:,.1f}",
    "max, ms": lambda report: f"{report.latency_ms.max:,.1f}",
}


@dataclass(frozen=True)
class Result:
    """That of one configuration."""

    config: str
    report: LoadReport
    search: RateSearch | None = None

    @property
    def is_yes(self) -> bool:
        return self.search.rate_per_s is not None if self.search else not self.report.pending_count


def answer_of(results: Sequence[Result], title: str, charts: Sequence[Chart]) -> Answer:
    """The figures and charts are of the first result. A report has no other."""
    first, skip = results[0].report, int(len(results) == 1)
    for each in results:
        if count := each.report.error_count:
            say(f"warning: with {each.config}, {counted(count, 'attempt')} ended in an error")
    causes: list[list[str | int]] = [
        [result.config, each.count, each.pods[0], each.cause]
        for result in results
        for each in result.report.causes
    ]
    headings = ["config", "pending", "example", "cause"][skip:]
    pending = Table("Pending at the end", headings, [row[skip:] for row in causes], is_bad=True)
    return Answer(
        "load",
        all(each.is_yes for each in results),
        f"{' '.join(_outcome(each, is_named=not skip) for each in results)} The stream: {title}.",
        _as_json(results),
        Map("at the end of the run"),
        [_runs_table(results), _plugins_table(results), pending],
        charts=charts,
        figures={
            "Placed": first.placed_count,
            "Pending": first.pending_count,
            "Pods a second": first.pods_per_second,
            "Latency p50, ms": first.latency_ms.p50,
            "Latency p99, ms": first.latency_ms.p99,
        },
        figures_moment="over the whole run",
    )


def _outcome(result: Result, *, is_named: bool) -> str:
    report = result.report
    outcome = f"placed {counted(report.placed_count, 'pod')} in {report.elapsed_s:.2f} s"
    outcome = f"{_found(result.search)} the target" if result.search else outcome
    opening = f"With {result.config}: {outcome}" if is_named else outcome.capitalize()
    return f"{opening}; {report.pending_count:,} pending."


def _found(search: RateSearch) -> str:
    return (
        f"{search.rate_per_s:,g} pods a second hold" if search.rate_per_s else "no rate that was tried holds"
    )


def _as_json(results: Sequence[Result]) -> Document:
    first, *others = results
    fields = {**asdict(first.report), "config": first.config, "search": first.search}
    return fields | {"others": [_as_json([each]) for each in others]}


def _runs_table(results: Sequence[Result]) -> Table:
    rows = [[name, *(figure(each.report) for each in results)] for name, figure in _FIGURES.items()]
    if results[0].search:
        rates = [each.search.rate_per_s for each in results if each.search]
        rows.insert(0, ["highest rate", *(f"{rate:,g}" if rate else "none" for rate in rates)])
    return Table("Results", ["", *(each.config for each in results)], rows)


def _plugins_table(results: Sequence[Result]) -> Table:
    """Its summary has the slowest under each configuration, and all that have errors."""
    skip, rows, chief = int(len(results) == 1), [], []
    for result in results:
        for rank, each in enumerate(result.report.plugins):
            total_ms = round(each.total_s * 1000)
            row: list[str | int] = [
                result.config,
                each.plugin,
                each.point,
                each.calls,
                total_ms,
                each.error_count,
            ]
            rows.append(row[skip:])
            if rank < _SLOWEST_COUNT or each.error_count:
                chief.append(row[skip:])
    headings = ["config", "plugin", "point", "calls", "total, ms", "errors"][skip:]
    return Table("Time by plugin", headings, rows, summary=Table("Slowest plugins", headings, chief))


def print_results(answer: Answer, results: Sequence[Result], title: str, show_all: bool) -> None:
    runs, plugins, pending = answer.tables
    print_line(title, style="bold")
    for result in results:
        if result.search:
            _print_search(result.search, f"{result.config}: " if len(results) > 1 else "")
    if len(results) > 1:
        print_table(runs.headings, runs.rows, indent=2)
    else:
        _print_summary(results[0].report)
    print_line()
    if rows := (plugins if show_all else plugins.summary or plugins).rows:
        print_table([heading.upper() for heading in plugins.headings], rows)
        if hidden := len(plugins.rows) - len(rows):
            print_line(f"... and {hidden:,} more; --all lists them", style="dim")
        print_line()
    print_rows(pending, show_all)


def _print_summary(report: LoadReport) -> None:
    latency = report.latency_ms
    print_line(f"placed   {counted(report.placed_count, 'pod')} in {report.elapsed_s:.2f} s", indent=2)
    print_line(f"pending  {report.pending_count:,}", indent=2)
    if report.preempted_count:
        print_line(f"victims  {report.preempted_count:,}", indent=2)
    if report.error_count:
        print_line(f"errors   {report.error_count:,}", indent=2)
    print_line(f"speed    {report.pods_per_second:,.0f} pods a second", indent=2)
    spread = f"p50 {latency.p50:,.1f} ms, p99 {latency.p99:,.1f} ms, max {latency.max:,.1f} ms"
    print_line(f"latency  {spread}, from due to bound", indent=2)


def _print_search(search: RateSearch, prefix: str) -> None:
    shown = "pods a second", "p50, ms", "p99, ms", "pending"
    rows = [
        [
            f"{run.rate_per_s:,g}" if run.rate_per_s else "at once",
            *(_FIGURES[name](run.report) for name in shown),
            {True: "yes", False: "no", None: "-"}[run.holds],
        ]
        for run in search.runs
    ]
    print_table(["RATE", *map(str.upper, shown), "HOLDS"], rows, indent=2)
    found = f"{prefix}{_found(search)} the target. The search ended because {search.ended}."
    print_line(found, style="bold", indent=2)
    print_line()
