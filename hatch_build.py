"""Makes the CEL library a dependency wherever it can be installed. It comes only as wheels.

A marker covers the Python version and the processor. None can name the C library or a free-threaded build, so
a wheel that is built on such a system, as ``pip install .`` does, leaves the dependency out.
"""

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import sys_tags

MARKER = (
    "python_version < '3.15' and platform_python_implementation == 'CPython' and ("
    "sys_platform == 'darwin' or sys_platform == 'win32' and platform_machine == 'AMD64' or "
    "sys_platform == 'linux' and (platform_machine == 'x86_64' or platform_machine == 'aarch64'))"
)
PLATFORMS = ("manylinux_2_28_", "macosx_", "win_amd64")


def can_install_cel(tags):
    return any(tag.abi == tag.interpreter and tag.platform.startswith(PLATFORMS) for tag in tags)


class CelDependency(BuildHookInterface):
    def initialize(self, version, build_data):
        if can_install_cel(sys_tags()):
            wanted = self.metadata.core.optional_dependencies["cel"]
            build_data["dependencies"] += [f"{each}; {MARKER}" for each in wanted]
