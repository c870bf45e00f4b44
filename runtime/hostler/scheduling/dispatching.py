"""One call of a plugin's ``dispatch_jobs``."""

from collections.abc import Callable, Iterable, Mapping

from hostler.engine.errors import PluginError
from hostler.framework.backlog import WaitingJob
from hostler.framework.cycle_state import CycleState
from hostler.scheduling.backlog import Dispatch, Dispatched
from hostler.scheduling.groups import GroupFork
from hostler.scheduling.placer import Batch, Placer
from hostler.scheduling.rules import Group
from hostler.snapshot.pod_info import PodInfo


async def dispatch(
    placer: Placer, backlog: Dispatch, batch: Batch, is_full: Callable[[], bool]
) -> Dispatched:
    """`is_full` is asked after each try. A nomination also ends the batch, so that evictions start at once.

    If the plugin fails, so does each ready job that it has not tried.
    """
    engine = placer.engines.by_name.get(backlog.profile)
    if engine is None or engine.dispatcher is None:  # after a reload, which sorts all pods anew
        return Dispatched(backlog.profile, [], True)
    call = _Call(placer, backlog, batch, is_full)
    try:
        await engine.dispatcher.call_async(call, CycleState())
    except PluginError as error:
        for job in sorted(backlog.ready - call.tried.keys(), key=lambda job: job.turn):
            placer.fail(job.pods, error, batch)
            call.tried[job] = None
        call.must_return = False
    return Dispatched(backlog.profile, [pod for job in call.tried for pod in job.pods], not call.must_return)


class _Call:
    """The `Backlog` that the plugin gets."""

    def __init__(self, placer: Placer, backlog: Dispatch, batch: Batch, is_full: Callable[[], bool]) -> None:
        self._placer, self._backlog, self._batch, self._is_full = placer, backlog, batch, is_full
        self.waiting, self.ready, self.must_return = backlog.waiting, backlog.ready, False
        self.failed = backlog.failed
        self.tried: dict[WaitingJob, None] = {}

    async def attempt(self, job: WaitingJob) -> bool:
        if (
            self.must_return
            or job in self.tried
            or job in self._backlog.backing_off
            or job not in self.waiting
        ):
            return False
        self.tried[job], key = None, self._backlog.groups.get(job)
        await self._placer.place(Group(key, list(job.pods)) if key else job.pods[0], self._batch)
        self.must_return = self._batch.nominated or self._is_full()
        records = map(self._placer.engines.first.store.placement, (pod.uid for pod in job.pods))
        return any(record and not record.nominated for record in records)

    async def would_fit(self, job: WaitingJob, without: Iterable[PodInfo]) -> Mapping[str, str]:
        engine, key = self._placer.engines.of(job.pods[0]), self._backlog.groups.get(job)
        fork, leaving = GroupFork(engine, dry_run=True, preempt=False), list(without)
        with engine.store.forked():
            for pod in leaving:
                engine.store._remove(pod, drop_owned_claims=False)
            try:
                with engine.store.forked():
                    refusal = await fork.run(key and key[1], job.pods)
            except PluginError:  # The job's own try will report it.
                return {}
        return {} if refusal else {uid: fit.node_name for uid, (fit, _) in fork.placed.items()}
