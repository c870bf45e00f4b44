"""The snapshot that checks filters, for programs with no event loop."""

from collections.abc import Callable, Iterable, Sequence

from hostler.engine.drivers import SyncDriver, finish
from hostler.engine.engine import Engines, Fit
from hostler.engine.errors import FilterFailed, NoNodePassed
from hostler.framework.cycle_state import CycleState
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object, Pod, ResourceClaim
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.pod_info import PodInfo, as_pod_info
from hostler.snapshot.store import SnapshotStore


class ClusterSnapshot(SnapshotStore):
    """A store whose pods are scheduled by the profiles' plugins (by default, kube-scheduler's).

    A pod that does not fit raises `FilterFailed` or `NoNodePassed`. A plugin that fails raises `PluginError`,
    and so does an async one, which cannot run here and is never skipped. A failed operation changes nothing.
    `settings` can name the Kubernetes version to follow, and has its own `seed`.
    """

    def __init__(
        self,
        objects: Iterable[Object] = (),
        profiles: Sequence[Profile] | None = None,
        *,
        seed: int = 0,
        settings: Settings | None = None,
    ) -> None:
        super().__init__(objects)
        settings = settings or Settings(seed=seed)
        self._engines = Engines(profiles or [Profile.default()], self, SyncDriver(), settings)

    def check_predicates(self, pod: Pod | PodInfo, node_name: str) -> None:
        """Run the filters for one node, and change nothing. Raises `NodeNotFound` or a `SchedulingError`."""
        with self.forked():
            self._fit(as_pod_info(pod), node_name)

    def schedule_pod(self, pod: Pod | PodInfo, node_name: str) -> None:
        """Add the pod to the node if it passes the filters, and allocate and reserve its claims."""
        info = as_pod_info(pod)
        self._refuse_if_placed(info)
        with self.forked() as fork:
            self._take(info, self._fit(info, node_name))
            fork.commit()

    def schedule_pod_on_any_node_matching(
        self, pod: Pod | PodInfo, matches: Callable[[NodeView], bool] | None = None
    ) -> str:
        """`schedule_pod` on the best of the nodes that `matches` accepts (default: all). Returns its name."""
        info, among = as_pod_info(pod), None
        self._refuse_if_placed(info)
        if matches is not None:
            among = self.nodes.take([row for row, node in enumerate(self.nodes) if matches(node)])
            if not len(among):
                raise NoNodePassed(f"0/{len(self.nodes)} nodes are available: none was offered.")
        with self.forked() as fork:
            self._add_missing_claims(info)
            fit = finish(self._engines.of(info).choose(info, CycleState(dry_run=True), among))
            if not isinstance(fit, Fit):
                raise NoNodePassed(fit.message)
            self._take(info, fit)
            fork.commit()
        return fit.node_name

    def _fit(self, pod: PodInfo, node_name: str) -> Fit:
        among = self.nodes.take([self._table.row_of[self.node(node_name).name]])
        self._add_missing_claims(pod)
        fit = finish(self._engines.of(pod).choose(pod, CycleState(dry_run=True), among))
        if isinstance(fit, Fit):
            return fit
        rejection = fit.rejection(node_name)
        assert rejection is not None
        raise FilterFailed(pod.key, node_name, rejection[0], rejection[1].reasons)

    def _take(self, pod: PodInfo, fit: Fit) -> None:
        """Claims are written through, as on a cluster, because they may outlive this pod."""
        for obj in fit.held:
            if isinstance(obj, ResourceClaim):
                self.put(obj)
        self._add(pod, fit.node_name, tuple(obj for obj in fit.held if not isinstance(obj, ResourceClaim)))
