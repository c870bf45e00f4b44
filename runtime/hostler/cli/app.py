"""The table of commands, and how a command's end becomes an exit status.

A command is a function, plain or async (on trio), in a module that is imported only when it is called. It
takes an `Options`, and returns False if its answer is no. It raises `InputError` for what the user must mend.
No answer is a yes while the input has an object whose pods or devices were not checked.
"""

import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Group, Parameter

from hostler.cli import transcript
from hostler.cli.output import say
from hostler.cli.streams import drop_unwritable_output, guard_streams
from hostler.errors import InputError

COMMANDS = {
    "Where does it go, and why?": {
        "explain": ("explain:explain", "Why here, or why nowhere?"),
        "simulate": ("simulate:simulate", "Where does everything go?"),
        "defragment": ("defragment:defragment", "Which fewest moves let the pending pods start?"),
    },
    "Will this change work?": {
        "rollout": ("rollout:rollout", "Will this change roll out?"),
        "capacity": ("capacity:capacity", "How many more copies of these workloads fit?"),
        "drain": ("drain:drain", "Can these nodes go?"),
        "upgrade": ("upgrade:upgrade", "Can these nodes be replaced in turn?"),
    },
    "What is at risk?": {
        "overview": ("overview:overview", "How full is each node, pool or zone?"),
        "outage": ("outage:outage", "What happens if these nodes die?"),
        "audit": ("audit:audit", "What will hurt at the next drain, rollout or outage?"),
    },
    "Which nodes are needed?": {
        "scale-up": ("scale_up:scale_up", "Which nodes should be added for the pending pods?"),
        "consolidate": ("consolidate:consolidate", "Which nodes can be emptied together?"),
    },
    "How good is this configuration?": {
        "compare": ("compare:compare", "What would another configuration or version change?"),
        "load": ("load:load", "How fast is it, under a synthetic stream of pods?"),
        "replay": ("replay:replay", "How does a profile do on a trace?"),
    },
    "Run it and set it up": {
        "serve": ("serve:serve", "Schedule pods until stopped, on a real cluster or an embedded one."),
        "snapshot": ("snapshot:snapshot", "Save a cluster to one file, for the offline commands."),
        "config": ("config:app", "Check, show or convert a configuration."),
        "plugin": ("plugin:app", "Start a plugin of your own, or see which are installed."),
    },
}
"""By the question that they answer: each command's ``module:function`` (or ``module:app``, for one with
subcommands) and its line of help."""

YES, NO, BAD_INPUT, FAILED = range(4)
_INTERRUPTED, _PIPE_BROKEN = 130, 141  # as a shell reports SIGINT and SIGPIPE


def make_app(called: Sequence[str] = ()) -> App:
    """The `called` commands are described by their docstrings. The others need not be imported."""
    app = App(
        name="hostler",
        help="A Kubernetes scheduler that decides as kube-scheduler does, and answers what-if questions.",
        help_epilogue="Exit status: 0 yes, 1 the answer is no, 2 bad input, 3 a failure while running.",
        help_format="plaintext",
        version=_version,
        backend="trio",
        result_action="return_value",
        default_parameter=Parameter(negative_iterable=(), negative_bool=()),
        suppress_keyboard_interrupt=False,
    )
    for rank, (question, commands) in enumerate(COMMANDS.items()):
        group = Group(question, sort_key=rank)
        for position, (name, (target, summary)) in enumerate(commands.items()):
            line = None if name in called else summary
            app.command(f"hostler.cli.{target}", name=name, help=line, group=group, sort_key=position)
    app["--help"].group = app["--version"].group = options = Group("Options", sort_key=len(COMMANDS))
    app.register_install_completion_command(group=options)
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Only ``HOSTLER_DEBUG=1`` lets a traceback out."""
    guard_streams()
    run = transcript.start()
    try:
        run.arguments += sys.argv[1:] if arguments is None else arguments
        app = make_app(run.arguments[:1])
        _check_files(app, run)
        answer = app(run.arguments, print_error=False, exit_on_error=False)
        if run.versions and not run.has_named_versions:
            print(f"Decided as Kubernetes {run.versions_in_words}.")
        sys.stdout.flush()
    except (Exception, KeyboardInterrupt, BaseExceptionGroup) as error:
        if os.environ.get("HOSTLER_DEBUG"):
            raise
        drop_unwritable_output()
        return _report(error)
    if run.refusal:
        say(run.refusal)
    return NO if answer is False or run.failures else YES


def _check_files(app: App, run: transcript.Transcript) -> None:
    """If the command is to write a file, see that it harms none, and note the inputs for a report."""
    name, flags = run.arguments[:1], {each.partition("=")[0] for each in run.arguments}
    if name != ["snapshot"] and flags.isdisjoint(["--report", "--save"]):
        return
    from hostler.cli.named_files import NamedFiles
    from hostler.cli.overwriting import check_outputs

    function, bound, _ = app.parse_args(run.arguments, print_error=False, exit_on_error=False)
    if function.__module__.startswith("hostler."):  # and not --help
        files = NamedFiles(name[0], app[name[0]], bound.arguments)
        check_outputs(files.outputs, files.read())
        run.inputs = files.described()


def _report(error: BaseException) -> int:
    while isinstance(error, BaseExceptionGroup):
        error = (error.subgroup(KeyboardInterrupt) or error).exceptions[0]
    if isinstance(error, BrokenPipeError):
        return _PIPE_BROKEN
    if isinstance(error, KeyboardInterrupt):
        say("interrupted")
        return _INTERRUPTED
    if isinstance(error, InputError | CycloptsError):
        say(*f"error: {error}".splitlines())
        return BAD_INPUT
    from hostler.cluster.errors import ClusterError
    from hostler.engine.errors import SchedulingError

    if isinstance(error, ClusterError | SchedulingError | OSError):
        say(f"error: {error}")
    else:
        say(f"internal error: {error!r}", "Run it again with HOSTLER_DEBUG=1 to see the traceback.")
    return FAILED


def _version() -> str:
    from importlib.metadata import version

    return version("hostler")
