"""Guards are built for any address, but nothing here listens."""

import pytest
from starlette.responses import PlainTextResponse

from hostler import EmbeddedCluster, InputError, Listener
from hostler.cluster.errors import Unavailable
from hostler.service.guards import guard_for
from hostler.service.tokens import Reviews
from tests.service.desk import client_of


async def status(listener, path="/api/nodes", **headers):
    async with client_of(guard_for(listener, EmbeddedCluster())(PlainTextResponse("ok"))) as http:
        return (await http.get(path, headers=headers)).status_code


ON_LOOPBACK = {
    "curl": ({"host": "127.0.0.1:8259"}, 200),
    "IPv6": ({"host": "[::1]:8259"}, 200),
    "our own page, on a forwarded port": ({"host": "localhost:9000", "origin": "http://localhost:9000"}, 200),
    "a name that was pointed here": ({"host": "other.example:8259"}, 403),
    "a name that starts like ours": ({"host": "127.0.0.1.other.example"}, 403),
    "a host with a user": ({"host": "other.example@localhost"}, 403),
    "a broken host": ({"host": "[::1"}, 403),
    "another site's page": ({"host": "localhost:8259", "origin": "https://other.example"}, 403),
    "another port's page": ({"host": "localhost:8259", "origin": "http://localhost:3000"}, 403),
    "a sandboxed page": ({"host": "localhost:8259", "origin": "null"}, 403),
}


@pytest.mark.parametrize(("headers", "expected"), ON_LOOPBACK.values(), ids=ON_LOOPBACK)
async def test_on_loopback(headers, expected):
    assert await status(Listener(), **headers) == expected


ELSEWHERE = {
    "a token": ("/api/nodes", "Bearer first", 200),
    "another, in lower case": ("/api/nodes", "bearer second", 200),
    "none": ("/api/nodes", "", 401),
    "an empty one": ("/api/nodes", "Bearer ", 401),
    "a part of one": ("/api/nodes", "Bearer firs", 401),
    "a comment": ("/api/nodes", "Bearer # ours", 401),
    "not ASCII": ("/api/nodes", b"Bearer \xe9", 401),
    "another scheme": ("/api/nodes", "Basic first", 401),
    "the page": ("/", "", 401),
    "below an open path": ("/metrics/more", "", 401),
    **{path: (path, "", 200) for path in ("/healthz", "/livez", "/readyz", "/metrics")},
}


@pytest.mark.parametrize(("path", "authorization", "expected"), ELSEWHERE.values(), ids=ELSEWHERE)
async def test_elsewhere(tmp_path, path, authorization, expected):
    (tokens := tmp_path / "tokens").write_bytes(b"\xef\xbb\xbffirst\r\n\r\n# ours\r\n second \r\n")
    listener = Listener(":8259", token_file=tokens)
    assert await status(listener, path, host="hostler.example", authorization=authorization) == expected


async def test_a_token_ends_with_its_line_or_its_file(tmp_path):
    (tokens := tmp_path / "tokens").write_text("old")
    app = guard_for(Listener(token_file=tokens), EmbeddedCluster())(PlainTextResponse("ok"))
    async with client_of(app) as http:

        async def accepted():
            return [
                t
                for t in ("old", "new")
                if (await http.get("/", headers={"authorization": f"Bearer {t}"})).is_success
            ]

        tokens.write_text("new")
        assert await accepted() == ["new"]
        tokens.unlink()
        assert await accepted() == []


UNUSABLE = {
    "every address": ({"address": ":8259"}, "need a token file"),
    "every IPv4 address": ({"address": "0.0.0.0:8259"}, "need a token file"),
    "a name": ({"address": "hostler.example:8259"}, "need a token file"),
    "no port": ({"address": "localhost"}, "HOST:PORT"),
    "too high a port": ({"address": "localhost:65536"}, "HOST:PORT"),
    "IPv6 without brackets": ({"address": "::1"}, "HOST:PORT"),
    "a missing token file": ({"token_file": "missing"}, "cannot read missing"),
    "an empty token file": ({"token_file": "empty"}, "no token"),
    "half of TLS": ({"tls_cert_file": "cert.pem"}, "both"),
}


@pytest.mark.parametrize(("fields", "words"), UNUSABLE.values(), ids=UNUSABLE)
def test_an_unusable_listener(tmp_path, monkeypatch, fields, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").write_text("\n")
    with pytest.raises(InputError, match=words):
        guard_for(Listener(**fields), EmbeddedCluster())


async def test_reviews_are_remembered_briefly_and_fail_closed(autojump_clock):
    asked = []

    async def request(method, path, body):
        asked.append(body["spec"])
        if len(asked) > 4:
            raise Unavailable("down")
        allowed = body["spec"].get("nonResourceAttributes") == {"path": "/hostler/api/nodes", "verb": "get"}
        return {"status": {"authenticated": True, "user": {"username": "me"}, "allowed": allowed}}

    reviews = Reviews(request)
    for _ in range(2):
        assert await reviews.review("secret", "GET", "/api/nodes") == (True, True)
        assert await reviews.review("secret", "POST", "/api/nodes") == (True, False)
    assert len(asked) == 4
    autojump_clock.jump(11)
    with pytest.raises(Exception, match="503"):
        await reviews.review("secret", "GET", "/api/nodes")
