"""The page over HTTP."""

from collections.abc import Mapping

from starlette.responses import HTMLResponse

from hostler.service.page.document import live_page


def page_response(status: int = 200, headers: Mapping[str, str] | None = None) -> HTMLResponse:
    """It holds nothing of the cluster, so it is also the body of a 401, where it asks for a token."""
    document, policy = live_page()
    safety = {"Content-Security-Policy": policy, "X-Content-Type-Options": "nosniff"}
    return HTMLResponse(document, status, {**safety, "Cache-Control": "no-store", **(headers or {})})
