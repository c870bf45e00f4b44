"""Where an installation asks for the CEL library."""

import pytest
from packaging.markers import Marker
from packaging.tags import parse_tag

from hatch_build import MARKER, can_install_cel

SYSTEMS = {
    "Linux": ("cp312-cp312-manylinux_2_28_x86_64", "3.12", "linux", "x86_64", True),
    "Linux on Arm": ("cp314-cp314-manylinux_2_28_aarch64", "3.14", "linux", "aarch64", True),
    "macOS": ("cp311-cp311-macosx_14_0_arm64", "3.11", "darwin", "arm64", True),
    "Windows": ("cp313-cp313-win_amd64", "3.13", "win32", "AMD64", True),
    "Python 3.15": ("cp315-cp315-manylinux_2_28_x86_64", "3.15", "linux", "x86_64", False),
    "Alpine": ("cp312-cp312-musllinux_1_2_x86_64", "3.12", "linux", "x86_64", False),
    "an old glibc": ("cp312-cp312-manylinux_2_26_x86_64", "3.12", "linux", "x86_64", False),
    "free threads": ("cp314-cp314t-manylinux_2_28_x86_64", "3.14", "linux", "x86_64", False),
    "POWER": ("cp312-cp312-manylinux_2_28_ppc64le", "3.12", "linux", "ppc64le", False),
    "Windows on Arm": ("cp312-cp312-win_arm64", "3.12", "win32", "ARM64", False),
}


@pytest.mark.parametrize(("tag", "python", "system", "machine", "has_wheel"), SYSTEMS.values(), ids=SYSTEMS)
def test_only_where_it_has_a_wheel(tag, python, system, machine, has_wheel):
    environment = {"python_version": python, "sys_platform": system, "platform_machine": machine}
    assert (can_install_cel(parse_tag(tag)) and Marker(MARKER).evaluate(environment)) == has_wheel
