"""Manifests as plain data, and short ways to load them."""

import json

from hostler.manifests import loads
from hostler.objects import KINDS, Pod


def manifest(kind, name, *, metadata=None, **fields):
    head = {"apiVersion": KINDS[kind].api_version, "kind": kind}
    return {**head, "metadata": {"name": name, **(metadata or {})}, **fields}


def container(**resources):
    return {"name": "main", "image": "app:1", "resources": resources}


def pod(name="web", *, metadata=None, status=None, **spec):
    extra = {"status": status} if status else {}
    return manifest("Pod", name, metadata=metadata, spec={"containers": [container()], **spec}, **extra)


def template(app="web", **spec):
    return {"metadata": {"labels": {"app": app}}, "spec": {"containers": [container()], **spec}}


def workload(kind, name="web", *, metadata=None, status=None, **spec):
    labels = {"app": name}
    selector = {"Job": None, "ReplicationController": labels}.get(kind, {"matchLabels": labels})
    spec = {"selector": selector, "template": template(name), **spec}
    return manifest(kind, name, metadata=metadata, spec=spec, status=status)


def read(*documents, **options):
    return loads(json.dumps(documents), "in.json", **options)


def only(kind, loaded):
    return [obj for obj in loaded.objects if isinstance(obj, kind)]


def pods(*documents, **options):
    return only(Pod, read(*documents, **options))
