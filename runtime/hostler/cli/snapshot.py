"""``hostler snapshot``."""

import sys
from collections import Counter
from typing import Annotated

from cyclopts import Parameter

from hostler import manifests
from hostler.cli.inputs import read_cluster, reads_cluster
from hostler.cli.options import File, FileName, Name, Options
from hostler.cli.output import log_to_stderr, say
from hostler.errors import InputError


async def snapshot(
    file: Annotated[FileName, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    kubeconfig: File = None,
    context: Name = None,
) -> None:
    """Saves what scheduling reads of a cluster, with no Secrets, environments or commands, for use as -f.

    Args:
        file: JSON, or YAML if its name ends so; - for standard output.
        kubeconfig: Read the cluster of this kubeconfig.
        context: Read the cluster of this context, in --kubeconfig or else in kubectl's files.
    """
    options = Options(kubeconfig=kubeconfig, context=context)
    if not reads_cluster(options):
        raise InputError("name the cluster to save: give --kubeconfig FILE or --context NAME")
    log_to_stderr()
    objects, release = await read_cluster(options)
    if file == "-":
        sys.stdout.buffer.write(manifests.dump(objects, release))
    else:
        manifests.save(objects, file, release)
    kinds = Counter(type(obj).__name__ for obj in objects)
    say(f"saved {', '.join(f'{count:,} {kind}' for kind, count in kinds.items())}")
