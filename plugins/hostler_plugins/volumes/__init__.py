"""The four plugins that keep a pod where its volumes can follow."""

from hostler_plugins.volumes.binding import VolumeBinding
from hostler_plugins.volumes.limits import NodeVolumeLimits
from hostler_plugins.volumes.restrictions import VolumeRestrictions
from hostler_plugins.volumes.zone import VolumeZone

__all__ = ["NodeVolumeLimits", "VolumeBinding", "VolumeRestrictions", "VolumeZone"]
