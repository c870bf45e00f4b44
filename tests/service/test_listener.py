"""The service on a real loopback socket."""

import socket
import ssl

import anyio
import httpx
import pytest
import trustme

from hostler import EmbeddedCluster, InputError, Listener, Service
from hostler.testing import make_node, make_pod


@pytest.mark.parametrize("backend", ["trio", "asyncio"])
def test_it_embeds_with_tls_and_tokens(tmp_path, backend):
    ca, trust = trustme.CA(), ssl.create_default_context()
    ca.configure_trust(trust)
    ca.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "server.pem")
    (tokens := tmp_path / "tokens").write_text("secret\n")
    listener = Listener("127.0.0.1:0", token_file=tokens, tls_cert_file=pem, tls_key_file=pem)

    async def main():
        service, bound = (
            Service(EmbeddedCluster([make_node("a"), make_pod("web")]), listener=listener),
            anyio.Event(),
        )
        service.observe(lambda decisions: decisions and bound.set())
        with anyio.fail_after(20):
            async with anyio.create_task_group() as tasks:
                await tasks.start(service.run)
                await bound.wait()
                async with httpx.AsyncClient(base_url=service.url, verify=trust, trust_env=False) as http:
                    with pytest.raises(httpx.TransportError):
                        await http.get(service.url.replace("https", "http"))
                    assert (await http.get("/api/decisions")).status_code == 401
                    answer = await http.get("/api/decisions", headers={"Authorization": "Bearer secret"})
                    assert answer.json()["decisions"][0]["node"] == "a"
                    service.stop()

    anyio.run(main, backend=backend)


async def test_an_address_in_use_is_bad_input():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="cannot listen"):
        await Service(EmbeddedCluster(), listener=Listener(f"127.0.0.1:{taken.getsockname()[1]}")).run()


async def test_a_file_that_is_no_certificate_is_bad_input(tmp_path):
    (pem := tmp_path / "server.pem").write_text("nothing")
    listener = Listener("127.0.0.1:0", tls_cert_file=pem, tls_key_file=pem)
    with pytest.raises(InputError, match=r"server\.pem"):
        await Service(EmbeddedCluster(), listener=listener).run()
