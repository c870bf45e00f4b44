"""Kustomizations and Helm charts, whose files are not the objects that they stand for."""

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from hostler.errors import InputError
from hostler.manifests.documents import read_documents
from hostler.manifests.text import source_name
from hostler.objects import Document

KUSTOMIZE_GROUP = "kustomize.config.k8s.io"
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_CHANGE_NOTHING = {"apiVersion", "kind", "metadata", "resources"}


def unrendered(source: str, what: str, command: str) -> InputError:
    return InputError(f"{source}: this is {what} that was not rendered; use: {command} | hostler ... -f -")


def rendered_files(files: Sequence[Path], folder: Path | None = None) -> list[Path]:
    """The files, less any kustomization that only lists others in their `folder`.

    Raises `InputError` for any other kustomization, and for a chart.
    """
    kept = []
    for file in sorted(files, key=lambda file: len(file.parts)):  # the outermost is the one to render
        source, parent = source_name(file), shlex.quote(source_name(file.parent))
        if file.name == "Chart.yaml" and "kind" not in _first_document(file):
            raise unrendered(source, "a Helm chart", f"helm template {parent}")
        if file.name in ("helmfile.yaml", "helmfile.yml"):
            raise unrendered(source, "a helmfile", f"helmfile -f {shlex.quote(source)} template")
        if file.name not in _KUSTOMIZATIONS or not _is_kustomization(document := _first_document(file)):
            kept.append(file)
        elif folder is None or not _only_lists(document, file.parent, folder):
            raise unrendered(source, "a kustomization", f"kubectl kustomize {parent}")
    return sorted(kept)


def _first_document(file: Path) -> Document:
    with suppress(InputError, IndexError):
        return read_documents(file)[0]
    return {}


def _is_kustomization(document: Document) -> bool:
    """Flux has a kind of the same name, which is often kept in a file of that name."""
    return str(document.get("apiVersion", KUSTOMIZE_GROUP)).startswith(KUSTOMIZE_GROUP)


def _only_lists(document: Document, parent: Path, folder: Path) -> bool:
    resources = document.get("resources")
    if not isinstance(resources, list) or document.keys() - _CHANGE_NOTHING:
        return False
    try:
        paths = [(parent / str(each)).resolve(strict=True) for each in resources]
    except (OSError, ValueError, RuntimeError):
        return False
    return all(path.is_relative_to(folder.resolve()) for path in paths)
