"""The snapshot that checks filters, for programs with no event loop."""

from collections.abc import Callable, Iterable, Sequence

from hostler.engine.drivers import SyncDriver, finish
from hostler.engine.engine import Engine, Engines, Fit
from hostler.engine.errors import FilterFailed, GroupRefused, NoNodePassed, PodGated
from hostler.framework.cycle_state import CycleState
from hostler.framework.profile import Profile
from hostler.framework.settings import Settings
from hostler.objects import Object, Pod, ResourceClaim
from hostler.scheduling.groups import GroupFork
from hostler.scheduling.rules import QueueRules
from hostler.snapshot.node_info import NodeView
from hostler.snapshot.pod_info import PodInfo, as_pod_info
from hostler.snapshot.store import SnapshotStore


class ClusterSnapshot(SnapshotStore):
    """A store whose pods are scheduled by the profiles' plugins (by default, kube-scheduler's).

    A pod that does not fit raises `FilterFailed` or `NoNodePassed`. A plugin that fails raises `PluginError`,
    and so does an async one, which cannot run here and is never skipped. A failed operation changes nothing.
    `settings` can name the Kubernetes version to follow, and has its own `seed`.

    With `refuse_gated`, a pod that the scheduler would keep out of its queue raises `PodGated`. Without it,
    gates are not looked at, so you can ask where a pod will fit once they are lifted.
    """

    def __init__(
        self,
        objects: Iterable[Object] = (),
        profiles: Sequence[Profile] | None = None,
        *,
        seed: int = 0,
        settings: Settings | None = None,
        refuse_gated: bool = False,
    ) -> None:
        super().__init__(objects)
        settings = (settings or Settings(seed=seed)).for_objects(
            view.node for view in self.nodes if view.node
        )
        self._engines = Engines(profiles or [Profile.default()], self, SyncDriver(), settings)
        self._rules, self._refuse_gated = QueueRules(self._engines), refuse_gated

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
        self._check_gates(info)
        if matches is not None:
            among = self.nodes.take([row for row, node in enumerate(self.nodes) if matches(node)])
            if not len(among):
                raise NoNodePassed(f"0/{len(self.nodes)} nodes are available: none was offered.", info.key)
        with self.forked() as fork:
            self._add_missing_claims(info)
            fit = finish(self._engines.of(info).choose(info, CycleState(dry_run=True), among))
            if not isinstance(fit, Fit):
                raise NoNodePassed(fit.message, info.key, fit.by_node(among or self.nodes))
            self._take(info, fit)
            fork.commit()
        return fit.node_name

    def schedule_group(self, pods: Iterable[Pod | PodInfo]) -> dict[str, str]:
        """Schedule all of the pods, or raise `GroupRefused`. Returns each pod's node, by the pod's key.

        The members of a gang are placed by its plugin, which may ask for more members, or for one topology
        domain. Other pods go to their best nodes in the order given. Raises ValueError if a pod is on a node
        already or is given twice, or if the pods differ in their profile or their gang.
        """
        members = [as_pod_info(pod) for pod in pods]
        if not members:
            return {}
        engine, plugin = self._check_group(members)
        trial = GroupFork(engine, dry_run=True, preempt=False)
        with self.forked() as fork:
            for pod in members:
                self._add_missing_claims(pod)
            with self.forked():
                status = finish(trial.run(plugin, members))
            left_out = [pod for pod in members if pod.uid not in trial.placed]
            if status or left_out:
                tried = trial.last_refusals
                raise GroupRefused(
                    status.message
                    if status
                    else f"pod {left_out[0].key} does not fit: {trial.why_left_out(left_out[0])}",
                    {pod.key: tried[pod.uid] for pod in left_out if pod.uid in tried},
                )
            by_uid = {pod.uid: pod for pod in members}
            for uid, (fit, _) in trial.placed.items():  # in order, as each saw the claims of those before it
                self._take(by_uid[uid], fit)
            fork.commit()
        return {pod.key: trial.placed[pod.uid][0].node_name for pod in members}

    def _check_group(self, pods: list[PodInfo]) -> tuple[Engine, str | None]:
        """The pods' engine, and the plugin that groups them, if one does."""
        engine, seen = self._engines.of(pods[0]), set[str]()
        group = self._rules.group(engine, pods[0])
        for pod in pods:
            self._refuse_if_placed(pod)
            if pod.key in seen or pod.uid in seen:
                raise ValueError(f"pod {pod.key} is in the group twice")
            if self._engines.of(pod) is not engine or self._rules.group(engine, pod) != group:
                raise ValueError(f"pods {pods[0].key} and {pod.key} differ in their profile or their gang")
            self._check_gates(pod)
            seen |= {pod.key, pod.uid}
        return engine, group[1] if group else None

    def _check_gates(self, pod: PodInfo) -> None:
        if self._refuse_gated and (held := self._rules.gate(self._engines.of(pod), pod)):
            raise PodGated(pod.key, held[0], held[1].reasons)

    def _fit(self, pod: PodInfo, node_name: str) -> Fit:
        self._check_gates(pod)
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
