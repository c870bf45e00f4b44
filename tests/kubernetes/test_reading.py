import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hostler.cluster.errors import ClusterError, Expired, Forbidden
from hostler.cluster.kubernetes.reading import WatchDecoder
from hostler.objects import Node
from tests.kubernetes.scripted_server import HANG, HANG_UP, Reply, lines, refusal


def node(version, name="a"):
    return {"metadata": {"name": name, "resourceVersion": str(version)}}


def page(names, next_page=""):
    items = [node(1, name) for name in names]
    return Reply({"metadata": {"resourceVersion": "9", "continue": next_page}, "items": items})


GONE = Reply(lines(("ERROR", refusal(410).body)))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.lists(st.tuples(st.sampled_from(["ADDED", "MODIFIED", "DELETED", "BOOKMARK"]), st.text()), max_size=6),
    st.data(),
)
def test_a_watch_reads_the_same_however_it_is_cut(changes, data):
    documents = [{"type": type, "object": node(i + 1, name)} for i, (type, name) in enumerate(changes)]
    stream = "".join(json.dumps(document, ensure_ascii=False) + "\n" for document in documents).encode()
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)))))
    decoder, events = WatchDecoder(Node, "0"), []
    for start, end in itertools.pairwise([0, *cuts, len(stream)]):
        events += decoder.feed(stream[start:end])
        assert decoder.version == str(stream[:end].count(b"\n"))
    expected = [(type == "DELETED", name) for type, name in changes if type != "BOOKMARK"]
    assert [(event.deleted, event.object.name) for event in events] == expected
    assert decoder.error is None


async def watch_until(error, cluster):
    batches = []

    async def deliver(events):
        batches.append([event.object.metadata.resource_version for event in events])

    with pytest.raises(error) as raised:
        await cluster.watch(Node, "1", deliver)
    assert raised.type is error
    return batches


async def test_a_watch_resumes_after_its_last_whole_line(virtual_time, server, cluster):
    server.script += [
        Reply(lines(("ADDED", node(2)), ("MODIFIED", node(3)), ("BOOKMARK", node(7)))),
        Reply(lines(("MODIFIED", node(8))) + b'{"type":"MODI', then=HANG_UP),
        Reply(lines(("MODIFIED", node(9))), then=HANG),
        HANG,
        refusal(401),
        refusal(503),
        Reply(lines(("ERROR", refusal(500).body))),
        Reply(lines(("DELETED", node(10)), ("ERROR", refusal(410).body), ("ADDED", node(11)))),
    ]
    assert await watch_until(Expired, cluster) == [["2", "3"], ["8"], ["9"], ["10"]]
    assert [request.query["resourceVersion"] for request in server.requests] == ["1", "7", "8", *"99999"]
    silent, next_one = server.requests[2:4]
    assert int(silent.query["timeoutSeconds"]) < next_one.time - silent.time < 60


@pytest.mark.parametrize("failure", [Reply(b""), HANG_UP], ids=["ends at once", "hangs up"])
async def test_a_failing_watch_backs_off(virtual_time, server, cluster, failure):
    server.script += [*[failure] * 10, GONE]
    await watch_until(Expired, cluster)
    waits = [after.time - before.time for before, after in itertools.pairwise(server.requests)]
    assert waits[:7] == sorted(waits[:7])
    assert 0 < waits[0] < 0.2
    assert all(10 <= wait <= 15 for wait in waits[7:])
    assert len(set(waits)) == 10


ENDINGS = {
    "too old": ([refusal(410)], Expired),
    "too new": ([refusal(504, causes=[{"reason": "ResourceVersionTooLarge"}])], Expired),
    "forbidden": ([refusal(403)], Forbidden),
    "garbled": ([Reply(b"<html>\n")], ClusterError),
}


@pytest.mark.parametrize(("script", "error"), ENDINGS.values(), ids=ENDINGS)
async def test_what_ends_a_watch(virtual_time, server, cluster, script, error):
    server.script += script
    assert await watch_until(error, cluster) == []


async def test_an_error_of_the_receiver_is_not_taken_for_a_broken_connection(virtual_time, server, cluster):
    async def deliver(events):
        raise BrokenPipeError

    server.script += [Reply(lines(("ADDED", node(2)))), GONE]
    with pytest.raises(BrokenPipeError):
        await cluster.watch(Node, "1", deliver)


async def test_a_list_that_expires_between_pages_is_taken_whole(virtual_time, server, cluster):
    server.script += [page("ab", "more+/="), refusal(410), page("bcd")]
    listing = await cluster.list(Node)
    assert ([node.name for node in listing.items], listing.resource_version) == (["b", "c", "d"], "9")
    assert [request.query for request in server.requests] == [
        {"limit": "500"},
        {"limit": "500", "continue": "more+/="},
        {"limit": "0"},
    ]
