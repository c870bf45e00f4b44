"""What a kubelet would do: read the scheduler's events, start and stop processes, and report back.

Every step can be repeated without harm. So after a restart or a missed event, it lists and acts again.
"""

import logging
from pathlib import Path
from subprocess import CalledProcessError

import anyio
from jobs import Job, submit_again
from processes import Process

from hostler import Cluster, ClusterError, PodBound, PodEvent, PodEvicted, PodLost, SchedulerStopped, Service


class Runner:
    def __init__(self, cluster: Cluster, service: Service, folder: Path) -> None:
        self._cluster, self._service, self._folder = cluster, service, folder
        folder.mkdir(exist_ok=True)

    async def run(self) -> None:
        while True:
            try:
                async with anyio.create_task_group() as tasks:
                    listing = await self._service.list_pods()
                    listed = {event.pod.metadata.uid for event in listing.events}
                    for folder in self._folder.iterdir():
                        if folder.name not in listed:  # Its pod was removed while nobody was listening.
                            tasks.start_soon(Process(folder).stop)
                    for event in listing.events:
                        tasks.start_soon(self._act_on, event)
                    async for event in self._service.events(listing.cursor):
                        tasks.start_soon(self._act_on, event)
            except* (ClusterError, SchedulerStopped) as errors:
                logging.warning("listing the jobs again: %s", errors.exceptions[0])
            await anyio.sleep(1)

    async def _act_on(self, event: PodEvent) -> None:
        pod, service = event.pod, self._service
        if "job" not in pod.metadata.annotations:
            return
        process = Process(self._folder / pod.metadata.uid)
        match event:
            case PodBound(devices=devices):
                await service.report_started(pod)
                gpus = ",".join(each.device for each in devices)
                try:
                    status = await process.run(Job.of(pod).command, {"CUDA_VISIBLE_DEVICES": gpus})
                except (OSError, ValueError, CalledProcessError) as error:
                    logging.warning("cannot launch %s: %.200s", pod.name, error)
                    status = -1
                if status is not None:
                    await service.report_finished(pod, succeeded=status == 0)
            case PodEvicted(reason="Deleted"):
                await process.stop()
                await service.report_stopped(pod)
            case PodEvicted() | PodLost():
                await process.stop()
                await submit_again(self._cluster, pod)
                await service.report_stopped(pod)
