"""Why a request to a cluster failed. Each type says whether a write may have happened all the same."""


class ClusterError(Exception):
    """The request did not take effect, unless this is an `OutcomeUnknown`."""


class NotFound(ClusterError):
    """There is no such object."""


class KindNotServed(ClusterError):
    """The cluster lacks the API for this kind."""


class Conflict(ClusterError):
    """The name is taken, the UID or resource version is not the current one, or the pod is already bound."""


class Refused(ClusterError):
    """The request is invalid or not allowed; sending it again will not help."""


class Forbidden(Refused):
    """Our role lacks the right."""


class EvictionRefused(ClusterError):
    """A disruption budget does not let the pod go. It may once other pods are ready."""


class Unavailable(ClusterError):
    """The cluster could not be reached or asked us to slow down; try again later."""


class OutcomeUnknown(Unavailable):
    """A write was sent and no clear answer came. It may have taken effect, or still may."""


class Expired(ClusterError):
    """A watch cannot resume from that resource version; list again."""
