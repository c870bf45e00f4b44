"""``hostler explain``."""

import sys
from contextlib import nullcontext
from dataclasses import replace
from itertools import starmap

import msgspec

from hostler.cli.answer import AnswerOptions
from hostler.cli.delivery import deliver
from hostler.cli.explanations import Explanations
from hostler.cli.inputs import Inputs, calm_collector, read_inputs
from hostler.cli.output import progress
from hostler.cli.scenes import scene_of
from hostler.objects import Document, Object, ObjectMeta, OwnerReference, Pod
from hostler.planning.explain.judging import Judge
from hostler.planning.explain.report import Explanation
from hostler.planning.explain.subjects import chosen
from hostler.planning.simulate import Pending


async def explain(
    *pods: str,
    options: AnswerOptions = AnswerOptions(),
    after_simulate: bool = False,
) -> bool:
    """Judges each pod alone, and tries what would make a pending one fit.

    Args:
        pods: A pod as NAME or NAMESPACE/NAME, or a workload as in deployment/web. Default: every pending pod.
        after_simulate: Judge against the cluster that simulate leaves.
    """
    inputs = await read_inputs(options, runs_controllers=after_simulate)
    calm_collector()
    objects, unmade, failures = (
        await _after_simulation(inputs) if after_simulate else (inputs.objects, {}, [])
    )
    subjects = chosen([*objects, *map(_replica_to_come, unmade)], pods, options.namespace)
    judge = Judge.over(objects, inputs.profiles, inputs.settings)
    stream = _JsonStream(outlasts_errors=options.report is not None) if options.output == "json" else None
    explanations, reasons = Explanations(options.show_all), dict[str, str]()
    prints_meanwhile = stream and sys.stdout.isatty()
    bar = nullcontext(lambda _: None) if prints_meanwhile else progress("Explaining", len(subjects))
    with bar as advance:
        for pod in subjects:
            found = unmade.get(pod.key) or await judge.explain_with_notes(pod)
            if stream:
                stream.add(found)
            explanations.add(found, is_shown=not stream or options.report is not None)
            if not found.current_node:
                reasons[found.pod] = found.message or "it has no node yet, and would get one"
            advance(1)

    async def scene() -> Document:
        waiting = dict.fromkeys(
            [*(pod.key for pod in chosen(objects, ())), *unmade], "it was not asked about"
        )
        return await scene_of(replace(inputs, objects=objects), starmap(Pending, (waiting | reasons).items()))

    answer = explanations.answer("after the simulation" if after_simulate else "as it is")
    return await deliver(
        answer if pods else answer.with_failures(failures),
        options,
        scene,
        print_tables=lambda _: explanations.print(),
        print_result=lambda _: stream.finish() if stream else None,
    )


async def _after_simulation(inputs: Inputs) -> tuple[list[Object], dict[str, Explanation], list[str]]:
    """The objects that are left, the replicas of StatefulSets that wait to be made, and the failures."""
    from hostler.cli.simulate import simulated

    result = await simulated(inputs)
    objects, profile = result.cluster.objects(), inputs.profiles[0].name
    made = {pod.key for pod in chosen(objects, ())}
    waiting = (each for each in result.pending if each.pod not in made)
    unmade = {w.pod: Explanation(pod=w.pod, message=w.message, profile=profile, gated=True) for w in waiting}
    return objects, unmade, result.failures


def _replica_to_come(key: str) -> Pod:
    """Enough of it to be found by name."""
    namespace, _, name = key.partition("/")
    owner = OwnerReference("StatefulSet", name.rpartition("-")[0], controller=True)
    return Pod(ObjectMeta(name, namespace=namespace, owner_references=(owner,)))


class _JsonStream:
    """Written pod by pod, since pods times nodes may not fit in memory.

    If it `outlasts_errors`, one in writing is raised only by `finish`, so that a report is still made.
    """

    def __init__(self, *, outlasts_errors: bool) -> None:
        self._separator, self._outlasts_errors = b"", outlasts_errors
        self._error: OSError | None = None
        self._write(b'{"pods":[')

    def add(self, found: Explanation) -> None:
        self._write(self._separator, msgspec.json.encode(found))
        self._separator = b",\n"

    def finish(self) -> None:
        self._write(b"]")
        if self._error:
            raise self._error

    def _write(self, *parts: bytes) -> None:
        try:
            sys.stdout.buffer.writelines(parts)
        except OSError as error:
            self._error = error
            if not self._outlasts_errors:
                raise
