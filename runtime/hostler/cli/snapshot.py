"""``hostler snapshot``."""

import sys
from collections import Counter
from typing import Annotated

from cyclopts import Parameter

from hostler import manifests
from hostler.cli.inputs import read_cluster, reads_cluster, with_flags
from hostler.cli.options import File, FileName, Gates, Name, Options, Version
from hostler.cli.output import log_to_stderr, say
from hostler.errors import InputError
from hostler.framework.settings import Settings
from hostler.objects.features import Release


async def snapshot(
    file: Annotated[FileName, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    kubeconfig: File = None,
    context: Name = None,
    kubernetes_version: Version = None,
    feature_gates: Gates = None,
) -> None:
    """Saves what scheduling reads of a cluster, with no Secrets, environments or commands, for use as -f.

    Args:
        file: JSON, or YAML if its name ends so; - for standard output.
        kubeconfig: Read the cluster of this kubeconfig.
        context: Read the cluster of this context, in --kubeconfig or else in kubectl's files.
        kubernetes_version: The release that the file remembers. Default: the API server's.
        feature_gates: Gates that it remembers, where they are not as the API server has them.
    """
    options = Options(
        kubeconfig=kubeconfig,
        context=context,
        kubernetes_version=kubernetes_version,
        feature_gates=feature_gates,
    )
    given = with_flags(Settings(), options)
    if not reads_cluster(options):
        raise InputError("name the cluster to save: give --kubeconfig FILE or --context NAME")
    log_to_stderr()
    objects, own = await read_cluster(options)
    settings = given.for_cluster(own.version, own.gates)
    for note in settings.features.notes:
        say(f"note: {note}")
    release = Release.of(settings.kubernetes_version, settings.feature_gates)
    if file == "-":
        sys.stdout.buffer.write(manifests.dump(objects, release))
    else:
        manifests.save(objects, file, release)
    kinds = Counter(type(obj).__name__ for obj in objects)
    say(f"saved {', '.join(f'{count:,} {kind}' for kind, count in kinds.items())}")
