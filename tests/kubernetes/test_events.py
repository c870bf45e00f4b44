import trio

from hostler.cluster.kubernetes import events
from hostler.cluster.protocol import Notice
from hostler.testing import make_pod
from tests.kubernetes.scripted_server import HANG, refusal


def notice(note="no room", uid="u1", related=None):
    pod = make_pod("web", metadata={"uid": uid})
    return Notice(pod, "Warning", "FailedScheduling", "Scheduling", note, "hostler", related)


def writes(server):
    return [(request.method, request.body.get("series", {}).get("count")) for request in server.requests]


async def test_a_series_is_written_when_it_starts_and_then_only_now_and_again(virtual_time, server, cluster):
    for _ in range(10):
        cluster.notify(notice())
        await trio.sleep(1)
    assert writes(server) == [("POST", None), ("PATCH", 2)]
    await trio.sleep(720)
    cluster.notify(notice())
    await trio.sleep(1)
    assert writes(server)[2:] == [("PATCH", 10), ("POST", None)]


async def test_notices_that_differ_are_separate_events(virtual_time, server, cluster):
    for each in [notice(), notice(note="other"), notice(uid="u2"), notice(related=make_pod("preemptor"))]:
        cluster.notify(each)
    await cluster.flush_events()
    assert len({request.body["metadata"]["name"] for request in server.requests}) == 4
    assert [r.body["related"]["name"] for r in server.requests if "related" in r.body] == ["preemptor"]


async def test_a_refused_event_is_dropped_and_the_next_one_goes(virtual_time, server, cluster):
    server.script.append(refusal(403))
    for note in "ab":
        cluster.notify(notice(note))
        await cluster.flush_events()
    assert (len(server.requests), cluster.dropped_event_count) == (2, 1)


async def test_overload_drops_events_and_does_not_hold_up_closing(virtual_time, server, connect, monkeypatch):
    monkeypatch.setattr(events, "_MAX_QUEUED", 10)
    server.otherwise = lambda request: HANG
    async with connect(max_bindings=8) as cluster:
        await trio.sleep(1)
        for i in range(100):
            cluster.notify(notice(str(i)))
        assert cluster.dropped_event_count == 100 - 10 - 8
    assert trio.current_time() == 3
    cluster.notify(notice("after closing"))


async def test_closing_flushes_even_when_cancelled(virtual_time, server, connect):
    with trio.CancelScope() as scope:
        async with connect() as cluster:
            cluster.notify(notice())
            scope.cancel()
            await trio.sleep_forever()
    assert writes(server) == [("POST", None)]
