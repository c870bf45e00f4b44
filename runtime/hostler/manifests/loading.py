"""Manifests and dumps to the objects of a cluster."""

import gc
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from hostler.manifests.assembly import Assembly, Placed
from hostler.manifests.decoding import Decoder, skipped_name
from hostler.manifests.gaps import held_by_kueue, unfollowed
from hostler.manifests.job_kinds import JobKind, added_kinds, is_job_kind, job_table
from hostler.manifests.jobs import plan_jobs
from hostler.manifests.node_pools import NodePool, node_pools
from hostler.manifests.resource_rules import missing_limits
from hostler.manifests.text import read_chunks, source_name
from hostler.manifests.unchecked import Skipped, find_unchecked
from hostler.manifests.unclaimed import find_unclaimed
from hostler.manifests.unrendered import refuse_unrendered, rendered_files
from hostler.objects import Object
from hostler.objects.features import Features, Release, newest_kubelet
from hostler.wording import some

_MAX_WARNINGS = 100


@dataclass(frozen=True)
class Input:
    """What was read. Every object has a UID, and every text is safe to print."""

    objects: list[Object]
    """In input order, with what a workload makes right after it, and a pod's claims right before the pod."""
    warnings: list[str]
    skipped: dict[str, int]
    """How many objects there were of each kind that scheduling does not read."""
    unchecked: list[str] = field(default_factory=list)
    """The skipped objects that will make pods which `objects` lacks, and the bound pods whose device claims
    it lacks, each as ``Kind namespace/name``."""
    refused: list[str] = field(default_factory=list)
    """Why a ResourceQuota keeps out a typed object, or the pods of a typed workload, that `objects` lacks."""
    release: Release = field(default_factory=Release)
    """The version and gates that a saved snapshot among the files remembers."""
    _custom_objects: list[Skipped] = field(default_factory=list, repr=False)

    @property
    def node_pools(self) -> list[NodePool]:
        """Karpenter's, which `scale_up` takes as groups. Raises InputError for one that is not valid."""
        return node_pools(self._custom_objects)

    @property
    def job_kinds(self) -> list[JobKind]:
        """Those that the files add to the table, to pass on to another `load`."""
        return added_kinds(self._custom_objects)


class _Read:
    """Objects as written. For each custom object, `follower_ids` has the ``id`` of the next entry's."""

    def __init__(
        self, decoder: Decoder, entries: Iterable[Placed], job_kinds: Sequence[JobKind] = ()
    ) -> None:
        self.decoder, self.job_kinds = decoder, job_kinds
        self.entries, self.follower_ids = list[Placed](), list[int]()
        for entry in entries:
            self.entries.append(entry)
            if new_count := len(decoder.custom_objects) - len(self.follower_ids):
                self.follower_ids += [id(entry[1])] * new_count
        self.follower_ids += [0] * (len(decoder.custom_objects) - len(self.follower_ids))


def load(
    paths: Sequence[str | Path],
    *,
    beside: Iterable[Object] = (),
    expand_stateful_sets: bool = True,
    release: Release | None = None,
    namespace: str | None = None,
    job_kinds: Sequence[JobKind] = (),
) -> Input:
    """Read files, folders and ``-`` (standard input), and do the API server's and the controllers' parts.

    Objects with no UID are checked, defaulted and given one. Workloads get the pods that they lack.
    So do jobs of the built-in kinds, of `job_kinds`, and of those that the files describe.
    The objects `beside` are in the cluster already: they are consulted, and not returned.
    Those with no UID that name no namespace go to `namespace`, or else to ``default``.
    Admission follows the input's own version and gates, except where `release` has any.
    Raises InputError, which names the file, the object and the field.
    """
    return load_each(
        paths,
        [release or Release()],
        beside,
        expand_stateful_sets=expand_stateful_sets,
        namespace=namespace,
        job_kinds=job_kinds,
    )[0]


def load_each(
    paths: Sequence[str | Path],
    releases: Sequence[Release],
    beside: Iterable[Object],
    *,
    expand_stateful_sets: bool,
    namespace: str | None = None,
    job_kinds: Sequence[JobKind] = (),
) -> list[Input]:
    """As `load` under each release. The files are read once."""
    decoder = Decoder(namespace)
    with _collector_paused():
        read, beside = _Read(decoder, decode_files(decoder, paths), job_kinds), list(beside)
        followed = [_features(release, decoder.release, beside, read.entries) for release in releases]
        inputs = {
            features: _assemble(read, beside, features, expand_stateful_sets)
            for features in dict.fromkeys(followed)
        }
    return [inputs[features] for features in followed]


def decode_files(decoder: Decoder, paths: Sequence[str | Path]) -> Iterator[Placed]:
    if isinstance(paths, str):  # each letter would be a path, and "/" or "." a whole folder
        raise TypeError(f"expected a list of paths, such as [{paths!r}]")
    for path in paths:
        found = str(path) != "-" and os.path.isdir(path)
        for file in rendered_files(Path(path)) if found else (path,):
            if not found and os.path.isfile(file):
                refuse_unrendered(Path(file))
            yield from decoder.decode(read_chunks(file), source_name(file), found=found)


def loads(
    text: bytes | str,
    source: str,
    *,
    beside: Iterable[Object] = (),
    expand_stateful_sets: bool = True,
    max_made_count: int | None = None,
    release: Release | None = None,
) -> Input:
    """As `load`, for text that messages will call `source`. `max_made_count` lowers the usual limit."""
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    decoder = Decoder()
    with _collector_paused():
        read, beside = _Read(decoder, decoder.decode(iter((data,)), source)), list(beside)
        features = _features(release or Release(), decoder.release, beside, read.entries)
        return _assemble(read, beside, features, expand_stateful_sets, max_made_count)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Loading makes no cycles, and the collector would walk the growing heap again and again."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def _features(given: Release, saved: Release, beside: list[Object], entries: list[Placed]) -> Features:
    own = saved.version or newest_kubelet(chain(beside, (obj for _, obj in entries)))
    return Features.of(given.version or own, Release.of(own, saved.gates).gates | given.gates)


def _assemble(
    read: _Read,
    beside: list[Object],
    features: Features,
    expand_stateful_sets: bool,
    max_made_count: int | None = None,
) -> Input:
    decoder, noted = read.decoder, list(read.decoder.warnings)
    custom, job_kinds = decoder.custom_objects, [*read.job_kinds, *added_kinds(decoder.custom_objects)]
    table = job_table(job_kinds) if custom else {}
    plans = plan_jobs(custom, table, chain(beside, (obj for _, obj in read.entries)))
    jobs = defaultdict(list)
    for at, plan in plans.items():
        jobs[read.follower_ids[at]].append(plan)
        noted += (f"{plan.job.place}: {plan.job}: {warning}" for warning in plan.warnings)
    assembly = Assembly(beside, features, noted, max_made_count)
    objects = assembly.assemble(read.entries, jobs, expand_stateful_sets=expand_stateful_sets)
    understood = [each for each in custom if (each.group, each.kind) in table or is_job_kind(each)]
    makers = find_unchecked(custom, chain(beside, objects))
    makers = [each for each in makers if (each.group, each.kind) not in table and not is_job_kind(each)]
    left_out = [f"{each.place}: {each}: it will make pods that Hostler cannot work out" for each in makers]
    if pods := [pod.key for pod in find_unclaimed(objects, beside, features)]:
        left_out.insert(0, f"the devices of {some(pods)} count as free: the input lacks their ResourceClaims")
    warnings = list(
        dict.fromkeys(
            [*left_out, *noted, *missing_limits(objects), *unfollowed(objects), *held_by_kueue(objects)]
        )
    )
    if len(warnings) > _MAX_WARNINGS:
        warnings[_MAX_WARNINGS:] = [f"and {len(warnings) - _MAX_WARNINGS:,} more warnings"]
    unchecked = [*map(str, makers), *(str(plan.job) for plan in plans.values() if not plan.is_checked)]
    return Input(
        objects,
        warnings,
        dict(decoder.skipped - Counter(skipped_name(each.group, each.kind) for each in understood)),
        list(dict.fromkeys([*unchecked, *assembly.unmade, *(f"Pod {key}" for key in pods)])),
        assembly.refused,
        decoder.release,
        custom,
    )
