"""Files to objects and back: reading, the API server's defaulting, and workloads to pods."""

from hostler.manifests.admission import Admission
from hostler.manifests.claims import claims_for
from hostler.manifests.daemon_sets import daemon_pod
from hostler.manifests.documents import read_documents
from hostler.manifests.loading import Input, load, loads
from hostler.manifests.saving import dump, save
from hostler.manifests.stateful_sets import revision_of, stateful_claims, stateful_pod
from hostler.manifests.text import read_text

__all__ = [
    "Admission",
    "Input",
    "claims_for",
    "daemon_pod",
    "dump",
    "load",
    "loads",
    "read_documents",
    "read_text",
    "revision_of",
    "save",
    "stateful_claims",
    "stateful_pod",
]
