"""The table of the kinds of job whose pods Hostler can make: its rows, and those that users add."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import msgspec

from hostler.errors import did_you_mean
from hostler.manifests.documents import parse_documents
from hostler.manifests.field_paths import check_paths
from hostler.manifests.problems import FieldError
from hostler.manifests.unchecked import Skipped

PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_PLACEHOLDERS = "job", "namespace", "kind", "role", "replica", "index"


class _Row(msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    pass


class Count(_Row, frozen=True, kw_only=True):
    """The number at `path`, kept within those at `min` and `max`. `min` may be a number itself."""

    path: str
    default: int = 1
    min: str | int = ""
    max: str = ""

    def __post_init__(self) -> None:
        check_paths(*self.paths)

    @property
    def paths(self) -> list[str]:
        return [each for each in (self.path, self.min, self.max) if isinstance(each, str)]


class Role(_Row, frozen=True, kw_only=True):
    """Pods with one template: `replicas` times `size` of them. Paths start from each value `at` its own."""

    at: str
    name: str = ""
    template: str | tuple[str, ...] = "template"
    replicas: str | Count = ""
    size: str | Count = ""
    first_index: int = 0
    minimum: str = ""
    suspend: str = ""
    deadline: str = ""
    pod_name: str = "{job}-{role}-{replica}"
    labels: dict[str, str] = {}

    def __post_init__(self) -> None:
        check_paths(self.at, *self.paths)
        _check_placeholders([self.pod_name, *self.labels.values()], _PLACEHOLDERS)
        if not self.templates or self.first_index < 0:
            raise ValueError("it needs a template, and a firstIndex from 0 up")

    @property
    def paths(self) -> list[str]:
        """All that it reads."""
        counts = (Count(path=each) if isinstance(each, str) else each for each in (self.replicas, self.size))
        own = self.name, *self.templates, self.minimum, self.suspend, self.deadline
        return list(filter(None, [*own, *(path for count in counts for path in count.paths)]))

    @property
    def templates(self) -> tuple[str, ...]:
        """The first that is there counts."""
        return (self.template,) if isinstance(self.template, str) else self.template


class Gang(_Row, frozen=True, kw_only=True):
    """The pods are a gang if a field in `when` is set, or if they are in a queue of Kueue or KAI."""

    when: tuple[str, ...] = ()
    minimum: str = ""
    queue: str = ""
    default_queue: str = ""
    per_replica: bool = False

    def __post_init__(self) -> None:
        check_paths(*self.when, self.minimum, self.queue)


class JobKind(_Row, frozen=True, kw_only=True):
    """Where a kind of job keeps its pod templates and counts. Get one from `Input.job_kinds`, or `parse`."""

    group: str
    kind: str
    roles: tuple[Role, ...]
    under: str = ""
    labels: dict[str, str] = {}
    gang: Gang = Gang()
    suspend: str = ""
    deadline: str = ""
    scheduler_name: str = ""
    priority_class_name: str = ""
    unchecked: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        own = self.under, self.suspend, self.deadline, self.scheduler_name, self.priority_class_name
        check_paths(*own, *self.unchecked)
        _check_placeholders(self.labels.values(), _PLACEHOLDERS[:3])
        if "." not in self.group or "/" in self.group:
            raise ValueError(f"its group must be a custom API group with no version, not {self.group!r}")
        if not self.roles:
            raise ValueError("it needs at least one role")

    @classmethod
    def parse(cls, spec: object, source: str = "JobKind") -> "JobKind":
        """From the ``spec`` of a JobKind document. Raises InputError, which names the `source`."""
        try:
            return msgspec.convert(spec, cls)
        except msgspec.ValidationError as error:
            raise FieldError.from_decoder(error).under("spec").about(source) from None


def is_job_kind(obj: Skipped) -> bool:
    return (obj.group, obj.kind) == ("hostler", "JobKind")


def added_kinds(objects: Iterable[Skipped]) -> list[JobKind]:
    """Raises InputError for one that is not valid."""
    return [JobKind.parse(each.spec, f"{each.place}: JobKind") for each in objects if is_job_kind(each)]


def job_table(added: Iterable[JobKind]) -> dict[tuple[str, str], JobKind]:
    """By group and kind. A row that is added replaces an earlier one."""
    return {(row.group, row.kind): row for row in (*_built_in(), *added)}


@cache
def _built_in() -> list[JobKind]:
    [table] = parse_documents(Path(__file__).with_suffix(".yaml").read_bytes(), "job_kinds.yaml")
    return msgspec.convert(table["kinds"], list[JobKind])


def _check_placeholders(texts: Iterable[str], known: tuple[str, ...]) -> None:
    for name in (name for text in texts for name in PLACEHOLDER.findall(text) if name not in known):
        raise ValueError(f"{name!r} is not a placeholder here{did_you_mean(name, known)}")
