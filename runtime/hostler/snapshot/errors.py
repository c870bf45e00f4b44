"""Names that a snapshot does not know."""


class NodeNotFound(LookupError):
    """The snapshot has no node of that name."""


class PodNotFound(LookupError):
    """The pod is not on that node."""
