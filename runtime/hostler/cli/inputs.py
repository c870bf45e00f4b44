"""From a command's options to what it works on: objects, profiles and settings."""

import atexit
import gc
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

from msgspec.structs import replace

from hostler import manifests
from hostler.cli import transcript
from hostler.cli.options import Options, ProfileOptions, is_kubectl_plugin
from hostler.cli.output import log_to_stderr, say
from hostler.cluster.errors import KindNotServed, Refused
from hostler.controllers import settle
from hostler.errors import InputError
from hostler.framework.config import load_config
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings, followed
from hostler.manifests.gaps import held_by_kueue, unfollowed
from hostler.manifests.loading import load_each
from hostler.manifests.unchecked import Skipped
from hostler.manifests.validation import check_namespace
from hostler.objects import KINDS, ClusterQueue, ElasticQuota, KaiQueue, Node, Object, Pod, VolcanoQueue
from hostler.objects.features import Features, Release, newest_kubelet
from hostler.wording import some


@dataclass(frozen=True)
class Inputs:
    objects: list[Object]
    profiles: list[Profile]
    settings: Settings
    release: Release = field(default_factory=Release)
    """The cluster's own, whatever the settings follow."""
    custom_objects: Sequence[Skipped] = ()
    """The files' objects of other kinds."""
    now_s: float = 0.0
    """When a live cluster was read. Files have only their own timestamps."""


def read_config(options: ProfileOptions) -> tuple[list[Profile], Settings]:
    """The profiles and settings, with the flags applied. Notes, and from now on logs, go to stderr."""
    log_to_stderr(is_recorded=True)
    config = load_config(options.config)
    for note in config.notes:
        say(f"note: {note}")
    settings = with_flags(config.settings, options)
    announce(settings)
    return list(config.profiles), settings


def with_flags(settings: Settings, options: ProfileOptions) -> Settings:
    """With ``--seed``, ``--kubernetes-version`` and ``--feature-gates``. Raises `InputError`."""
    gates = dict(settings.feature_gates)
    for entry in filter(str.strip, (options.feature_gates or "").split(",")):
        name, _, value = (part.strip() for part in entry.partition("="))
        if value.lower() not in ("true", "false"):
            raise InputError(f"--feature-gates: write {name}=true or {name}=false")
        gates[name] = value.lower() == "true"
    version = options.kubernetes_version or settings.kubernetes_version
    Features.of(version, gates)
    seed = settings.seed if options.seed is None else options.seed
    return replace(settings, seed=seed, kubernetes_version=version, feature_gates=gates)


def announce(settings: Settings) -> None:
    """Have the answer name the version that these settings follow, and say what of it is not followed."""
    run, features = transcript.current(), settings.features
    run.versions.append(features.version)
    for note in features.notes:
        if f"note: {note}" not in run.said:
            say(f"note: {note}")


async def read_inputs(
    options: Options, *, runs_controllers: bool = False, needs_nodes: bool = True
) -> Inputs:
    """The live cluster's objects, if one is named, and then the files'. A file's object replaces the
    cluster's of the same name. Raises `InputError` if there is neither, or it `needs_nodes` and has none.

    Unless the command `runs_controllers`, their part is done here: StatefulSets get their pods, claims their
    volumes and budgets their status.
    """
    configs = [read_config(options)]
    return (await read_each(options, configs, runs_controllers=runs_controllers, needs_nodes=needs_nodes))[0]


async def read_each(
    options: Options,
    configs: Sequence[tuple[list[Profile], Settings]],
    *,
    runs_controllers: bool,
    needs_nodes: bool = True,
) -> list[Inputs]:
    """As `read_inputs` for each configuration, whose version decides what is admitted. It reads only once."""
    if not options.files and not reads_cluster(options):
        raise InputError("there is nothing to read: give -f PATH, --kubeconfig FILE or --context NAME")
    check_namespace(options.namespace)
    transcript.current().allows_unchecked = options.allow_unchecked
    live, release = await read_cluster(options) if reads_cluster(options) else ([], Release())
    clusters, others = [live] * len(configs), list[Skipped]()
    if options.files:
        releases = [followed(settings.for_cluster(release.version, release.gates)) for _, settings in configs]
        reads = load_each(
            options.files,
            releases,
            live,
            expand_stateful_sets=not runs_controllers,
            namespace=options.namespace,
        )
        report_reading(*reads)
        others = reads[0]._custom_objects
        release = release if release.version else reads[0].release
        clusters = [_overlaid(live, read.objects) for read in reads]
    if needs_nodes and not any(isinstance(obj, Node) for obj in clusters[0]):
        raise InputError("the input has no nodes; add a file with some, as from: kubectl get nodes -o yaml")
    release = replace(release, version=release.version or newest_kubelet(clusters[0]))
    transcript.current().versions.clear()
    inputs, now_s = [], time.time() if live else 0.0
    for objects, (profiles, own) in zip(clusters, configs, strict=True):
        announce(settings := own.for_cluster(release.version, release.gates))
        inputs.append(
            Inputs(
                objects if runs_controllers else settle(objects), profiles, settings, release, others, now_s
            )
        )
    for warning in dict.fromkeys(
        filter(None, chain(map(_dropped_fields, inputs), map(_unread_queues, inputs)))
    ):
        say(f"warning: {warning}")
    return inputs


def _overlaid(live: list[Object], read: list[Object]) -> list[Object]:
    replaced = {(type(obj), obj.key) for obj in read} if live else set()
    return [obj for obj in live if (type(obj), obj.key) not in replaced] + read


def _dropped_fields(inputs: Inputs) -> str | None:
    if not inputs.settings.features.has("PodLevelResources") and (
        pods := [obj.key for obj in inputs.objects if isinstance(obj, Pod) and obj.spec.resources.requests]
    ):
        return f"without the gate PodLevelResources, spec.resources is ignored in {some(pods)}"
    return None


def _unread_queues(inputs: Inputs) -> str | None:
    watched = {kind for profile in inputs.profiles for use in profile.plugins for kind in use.plugin.watches}
    unread = {ClusterQueue, VolcanoQueue, KaiQueue, ElasticQuota} - watched
    if queues := [obj.key for obj in inputs.objects if type(obj) in unread]:
        return f"this profile does not follow the quotas of the queues {some(queues)}; --config batch does"
    return None


def reads_cluster(options: Options) -> bool:
    """Run as ``kubectl hostler`` with no files, it reads the current context, as kubectl would."""
    return options.live or (not options.files and is_kubectl_plugin())


def report_reading(*reads: manifests.Input) -> None:
    """Call it for every file read, so that the exit status takes account of what is unchecked.

    Several `reads` are of the same files, and what they share is said once.
    """
    transcript.current().unchecked += dict.fromkeys(name for read in reads for name in read.unchecked)
    transcript.current().refused += dict.fromkeys(each for read in reads for each in read.refused)
    for warning in dict.fromkeys(each for read in reads for each in (*read.refused, *read.warnings)):
        say(f"warning: {warning}")
    if skipped := reads[0].skipped:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(skipped.items()))
        say(f"note: skipped what scheduling does not read: {kinds}")


async def read_cluster(options: Options) -> tuple[list[Object], Release]:
    """Every kind that Hostler reads. One that is forbidden is a warning, unless it is nodes or pods."""
    from hostler.cluster.kubernetes import KubernetesCluster

    objects: list[Object] = []
    async with KubernetesCluster.connect(
        options.kubeconfig, options.context, may_write=lambda: False
    ) as cluster:
        for kind in sorted(await cluster.may_serve(KINDS.values()), key=lambda kind: kind not in (Node, Pod)):
            try:
                objects += (await cluster.list(kind)).items
            except KindNotServed:
                if kind in (Node, Pod):
                    raise
            except Refused as error:
                if kind in (Node, Pod):
                    raise
                say(f"warning: the answer may be wrong without the cluster's {kind.__name__}s: {error}")
        for warning in chain(unfollowed(objects), held_by_kueue(objects)):
            say(f"warning: {warning}")
        return objects, await cluster.release()


async def read_release(options: Options) -> Release:
    from hostler.cluster.kubernetes import KubernetesCluster

    async with KubernetesCluster.connect(options.kubeconfig, options.context) as cluster:
        return await cluster.release()


def calm_collector(*, short_pauses: bool = False) -> None:
    """Keep the cyclic collector from walking a large input again and again. It is the whole process's, so
    only a command may do this, once its input is read.

    With `short_pauses`, it makes many small passes, none of which holds a pod up for long.
    """
    gc.freeze()
    gc.set_threshold(*((1_000, 1_000, 100) if short_pauses else (1_000_000, 10, 10)))
    atexit.register(gc.freeze)  # or exiting walks it all once more
