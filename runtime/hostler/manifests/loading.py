"""Manifests and dumps to the objects of a cluster."""

import gc
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from hostler.manifests.assembly import Assembly, Placed
from hostler.manifests.decoding import Decoder
from hostler.manifests.resource_rules import missing_limits
from hostler.manifests.text import read_chunks, source_name
from hostler.manifests.unchecked import find_unchecked
from hostler.manifests.unrendered import refuse_unrendered, rendered_files
from hostler.objects import Object
from hostler.objects.features import Release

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
    """The skipped objects that will make pods which `objects` lacks, each as ``Kind namespace/name``."""
    refused: list[str] = field(default_factory=list)
    """Why a ResourceQuota keeps out a typed object, or the pods of a typed workload, that `objects` lacks."""
    release: Release = field(default_factory=Release)
    """The version and gates that a saved snapshot among the files remembers."""


def load(
    paths: Sequence[str | Path], *, beside: Iterable[Object] = (), expand_stateful_sets: bool = True
) -> Input:
    """Read files, folders and ``-`` (standard input), and do the API server's and the controllers' parts.

    Objects with no UID are checked, defaulted and given one. Workloads get the pods that they lack.
    The objects `beside` are in the cluster already: they are consulted, and not returned.
    Raises InputError, which names the file, the object and the field.
    """
    decoder = Decoder()

    def written() -> Iterator[Placed]:
        for path in paths:
            found = str(path) != "-" and os.path.isdir(path)
            for file in rendered_files(Path(path)) if found else (path,):
                if not found and os.path.isfile(file):
                    refuse_unrendered(Path(file))
                yield from decoder.decode(read_chunks(file), source_name(file), found=found)

    return _assemble(written(), decoder, beside, expand_stateful_sets)


def loads(
    text: bytes | str,
    source: str,
    *,
    beside: Iterable[Object] = (),
    expand_stateful_sets: bool = True,
    max_made_count: int | None = None,
) -> Input:
    """As `load`, for text that messages will call `source`. `max_made_count` lowers the usual limit."""
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else text
    decoder = Decoder()
    return _assemble(
        decoder.decode(iter((data,)), source), decoder, beside, expand_stateful_sets, max_made_count
    )


def _assemble(
    written: Iterable[Placed],
    decoder: Decoder,
    beside: Iterable[Object],
    expand_stateful_sets: bool,
    max_made_count: int | None = None,
) -> Input:
    beside = list(beside)
    # Loading makes no cycles, and the collector would walk the growing heap again and again.
    collecting = gc.isenabled()
    gc.disable()
    try:
        assembly = Assembly(beside, decoder.warnings, max_made_count)
        objects = assembly.assemble(written, expand_stateful_sets=expand_stateful_sets)
        unchecked = find_unchecked(decoder.custom_objects, chain(beside, objects))
    finally:
        if collecting:
            gc.enable()
    left_out = [f"{each.place}: {each}: it will make pods that Hostler cannot work out" for each in unchecked]
    warnings = list(dict.fromkeys([*left_out, *decoder.warnings, *missing_limits(objects)]))
    if len(warnings) > _MAX_WARNINGS:
        warnings[_MAX_WARNINGS:] = [f"and {len(warnings) - _MAX_WARNINGS:,} more warnings"]
    return Input(
        objects, warnings, dict(decoder.skipped), list(map(str, unchecked)), assembly.refused, decoder.release
    )
