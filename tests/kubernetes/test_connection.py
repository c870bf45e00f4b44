import pytest

from hostler.cluster.kubernetes.connection import Connection

OK = b"HTTP/1.1 200 OK\r\n"
SIZED = b"Content-Length: 2\r\n\r\nhi"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n1\r\nh\r\n1\r\ni\r\n"


class Recording:
    """A transport that gives out an answer in pieces of this size, and then hangs up."""

    def __init__(self, answer, size):
        self.pieces = [answer[start : start + size] for start in range(0, len(answer), size)]
        self.sent = b""

    async def send(self, data):
        self.sent += data

    async def receive(self):
        return self.pieces.pop(0) if self.pieces else b""


async def exchange(connection, path="/"):
    response = await connection.request("POST", path, [(b"host", b"it")], b"{}")
    return response.status, await connection.read_all()


WHOLE = {
    "sized": (OK + SIZED, True),
    "chunked": (OK + CHUNKED + b"0\r\n\r\n", True),
    "after a note": (b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK + SIZED, True),
    "the last one": (OK + b"Connection: close\r\n" + SIZED, False),
    "ended by hanging up": (OK + b"\r\nhi", False),
    "an old server's": (b"HTTP/1.0 200 OK\r\n" + SIZED, False),
}


@pytest.mark.parametrize("size", [1, 1000])
@pytest.mark.parametrize(("answer", "reusable"), WHOLE.values(), ids=WHOLE)
async def test_an_answer_reads_the_same_however_it_arrives(answer, reusable, size):
    connection = Connection(Recording(answer, size))
    assert await exchange(connection) == (200, b"hi")
    assert connection.reusable == reusable
    assert connection.transport.sent == b"POST / HTTP/1.1\r\nhost: it\r\ncontent-length: 2\r\n\r\n{}"


BROKEN = {
    "none": b"",
    "not HTTP": b"Bearer SECRET\r\n\r\n",
    "half a head": OK,
    "too short": OK + SIZED[:-1],
    "no last chunk": OK + CHUNKED,
    "one too many": 2 * (OK + SIZED),
    "another protocol": b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n",
}


@pytest.mark.parametrize("answer", BROKEN.values(), ids=BROKEN)
async def test_a_broken_answer_ends_the_connection_and_is_not_quoted(answer):
    connection = Connection(Recording(answer, 1000))
    with pytest.raises(ConnectionError, match=r"^the answer broke off or was not HTTP$"):
        await exchange(connection)
    assert not connection.reusable


async def test_a_path_that_is_not_quoted_is_not_sent():
    connection = Connection(Recording(OK + SIZED, 1000))
    with pytest.raises(ValueError, match="quoted path"):
        await exchange(connection, "/a b\r\n")
    assert not connection.transport.sent
