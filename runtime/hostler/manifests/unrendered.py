"""Kustomizations and Helm charts, whose files are not the objects that they stand for."""

import shlex
from contextlib import suppress
from pathlib import Path

from hostler.errors import InputError
from hostler.manifests.documents import read_documents
from hostler.manifests.text import files_under, is_read, source_name
from hostler.objects import Document

KUSTOMIZE_GROUP = "kustomize.config.k8s.io"
_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_CHANGE_NOTHING = {"apiVersion", "kind", "metadata", "resources"}


def unrendered(source: str, what: str, command: str) -> InputError:
    return InputError(f"{source}: this is {what} that was not rendered; use: {command} | hostler ... -f -")


def rendered_files(folder: Path) -> list[Path]:
    """The files under a folder, less any kustomization that only lists others there.

    Raises `InputError` for any other kustomization, and for a chart.
    """
    files = [file for file in files_under(folder) if not _only_lists(file, folder)]
    for file in sorted(files, key=lambda file: len(file.parts)):  # the outermost is the one to render
        refuse_unrendered(file)
    return files


def refuse_unrendered(file: Path) -> None:
    """Raises `InputError`, with the command that renders the file."""
    source, parent = source_name(file), shlex.quote(source_name(file.parent))
    if file.name == "Chart.yaml" and "kind" not in _first_document(file):
        raise unrendered(source, "a Helm chart", f"helm template {parent}")
    if file.name in ("helmfile.yaml", "helmfile.yml"):
        raise unrendered(source, "a helmfile", f"helmfile -f {shlex.quote(source)} template")
    if _is_kustomization(file):
        raise unrendered(source, "a kustomization", f"kubectl kustomize {parent}")


def _is_kustomization(file: Path) -> bool:
    """Flux has a kind of the same name, which is often kept in a file of that name."""
    if file.name not in _KUSTOMIZATIONS:
        return False
    return str(_first_document(file).get("apiVersion", KUSTOMIZE_GROUP)).startswith(KUSTOMIZE_GROUP)


def _only_lists(file: Path, folder: Path) -> bool:
    """Whether it is a kustomization that changes nothing, and names nothing from outside the folder."""
    document = _first_document(file) if _is_kustomization(file) else {}
    resources = document.get("resources")
    if not isinstance(resources, list) or document.keys() - _CHANGE_NOTHING:
        return False
    try:
        paths = [(file.parent / str(each)).resolve(strict=True) for each in resources]
    except (OSError, ValueError, RuntimeError):
        return False
    return all(
        path.is_relative_to(folder.resolve()) and (path.is_dir() or is_read(path.name)) for path in paths
    )


def _first_document(file: Path) -> Document:
    with suppress(InputError, IndexError):
        return read_documents(file)[0]
    return {}
