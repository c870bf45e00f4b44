"""A plugin of your own: keep pods under a carbon limit, and prefer the cleanest power.

Run this file, or use the plugin from any command, through its profile:

    hostler explain --config examples/green_power.toml -f examples/cluster.yaml
"""

import msgspec
import trio

from hostler import MAX_SCORE, NodeView, Plugin, PodInfo, Profile, Status
from hostler.planning import simulate
from hostler.testing import make_node, make_pod

CARBON_LABEL = "example.com/carbon-g-per-kwh"


class GreenPowerArgs(msgspec.Struct, forbid_unknown_fields=True):
    limit_g_per_kwh: int = 500


class GreenPower(Plugin):
    """A node with no label counts as just within the limit."""

    args: GreenPowerArgs

    def filter(self, pod: PodInfo, node: NodeView) -> Status | None:
        if self._carbon(node) > self.args.limit_g_per_kwh:
            return Status.unresolvable("node(s) had power that is too dirty")
        return None

    def score(self, pod: PodInfo, node: NodeView) -> int:
        return MAX_SCORE - MAX_SCORE * self._carbon(node) // self.args.limit_g_per_kwh

    def _carbon(self, node: NodeView) -> int:
        return int(node.labels.get(CARBON_LABEL, self.args.limit_g_per_kwh))


async def main() -> None:
    profile = Profile.default().with_plugin(GreenPower, {"limit_g_per_kwh": 400}, weight=5)
    carbon = {"coal": "900", "gas": "350", "hydro": "20"}
    nodes = [make_node(name, cpu=2, labels={CARBON_LABEL: grams}) for name, grams in carbon.items()]
    result = await simulate([*nodes, *(make_pod(f"job-{n}", cpu=2) for n in range(3))], [profile])
    for placed in result.placed:
        print(placed.pod, "->", placed.node)
    for pending in result.pending:
        print(pending.pod, "->", pending.message)


if __name__ == "__main__":
    trio.run(main)
