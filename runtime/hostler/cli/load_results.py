"""What ``hostler load`` prints."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from msgspec.structs import asdict

from hostler.cli.output import counted, print_line, print_section, print_table
from hostler.cli.report import Report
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


def as_json(results: Sequence[Result]) -> Document:
    first, *others = results
    fields = {**asdict(first.report), "config": first.config, "search": first.search}
    return fields | {"others": [as_json([each]) for each in others]}


def print_results(results: Sequence[Result], title: str, show_all: bool) -> None:
    print_line(title, style="bold")
    for result in results:
        if result.search:
            _print_search(result.search, f"{result.config}: " if len(results) > 1 else "")
    if len(results) > 1:
        rows = [[name, *(figure(each.report) for each in results)] for name, figure in _FIGURES.items()]
        if results[0].search:
            rates = [each.search.rate_per_s for each in results if each.search]
            rows.insert(0, ["highest rate", *(f"{rate:,g}" if rate else "none" for rate in rates)])
        print_table(["", *(each.config for each in results)], rows, indent=2)
    else:
        _print_summary(results[0].report)
    print_line()
    _print_plugins(results, show_all)
    causes: list[list[str | int]] = [
        [result.config, each.count, each.pods[0], each.cause]
        for result in results
        for each in result.report.causes
    ]
    skip = int(len(results) == 1)
    print_section(["CONFIG", "PENDING", "EXAMPLE", "CAUSE"][skip:], [row[skip:] for row in causes], show_all)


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
    found = (
        f"{search.rate_per_s:,g} pods a second hold" if search.rate_per_s else "no rate that was tried holds"
    )
    print_line(
        f"{prefix}{found} the target. The search ended because {search.ended}.", style="bold", indent=2
    )
    print_line()


def _print_plugins(results: Sequence[Result], show_all: bool) -> None:
    """The slowest under each configuration, and all that have errors."""
    rows: list[list[str | int]] = [
        [result.config, each.plugin, each.point, each.calls, round(each.total_s * 1000), each.error_count]
        for result in results
        for rank, each in enumerate(result.report.plugins)
        if show_all or rank < _SLOWEST_COUNT or each.error_count
    ]
    if rows:
        skip = int(len(results) == 1)
        print_table(
            ["CONFIG", "PLUGIN", "POINT", "CALLS", "TOTAL, MS", "ERRORS"][skip:], [row[skip:] for row in rows]
        )
        if hidden := sum(len(result.report.plugins) for result in results) - len(rows):
            print_line(f"... and {hidden:,} more; --all lists them", style="dim")
        print_line()


def write_report(result: LoadReport, title: str, charts: Sequence[Chart], scene: Document, path: str) -> None:
    figures = {
        "Pending": result.pending_count,
        "Pods a second": result.pods_per_second,
        "Latency p50, ms": result.latency_ms.p50,
        "Latency p99, ms": result.latency_ms.p99,
    }
    verdict = f"Placed {counted(result.placed_count, 'pod')} in {result.elapsed_s:.2f} s: {title}."
    tables = {"Plugins": result.plugins}
    Report("load", verdict, "at the end", figures, tables, charts).write(path, scene)
