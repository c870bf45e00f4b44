"""The queue actor. It never waits on a send, so anyone may wait on it."""

from typing import NoReturn

import anyio

from hostler.actors.mailbox import Reply
from hostler.actors.messages import Mailboxes, PodUpdates, Run, Take, Tried, Wake, WhenIdle
from hostler.scheduling.queue import SchedulingQueue


async def run_queue(queue: SchedulingQueue, mail: Mailboxes) -> NoReturn:
    taker: Take | None = None
    idlers: list[Reply[None]] = []
    while True:
        message = await mail.queue.receive_by(queue.next_timer())
        now = anyio.current_time()
        match message:
            case PodUpdates(pods):
                for pod in pods:
                    if isinstance(pod, str):
                        queue.remove(pod)
                    else:
                        queue.put(pod, now)
            case Take():
                taker = message
            case Tried(generation, events, untried, costs_s, dispatched):
                if dispatched:
                    queue.take_back(dispatched)
                queue.charge(costs_s, now)
                queue.finish(generation, events, untried, now)
            case Wake(generation, applied):
                queue.hurry(applied.nominees + applied.displaced, now)
                queue.retry(applied.displaced, now)  # in rounds, nothing is hurried
                queue.wake(generation, applied.changes, now)
                for record in applied.released:
                    queue.release(record.pod.uid, now, nominated=record.nominated)
            case WhenIdle(reply):
                idlers.append(reply)
            case Run():
                message.on(queue)
        queue.tick(now)
        if taker and (batch := queue.take_backlog(now) or queue.take(taker.limit)):
            taker.reply.send(batch)
            taker = None
        while taker and idlers:
            idlers.pop().send(None)
