"""The files in static/ as one HTML document.

Its policy lets nothing run or load but its own script and style, by their hashes. As it needs no other file,
it can be mailed, and a browser can load it before it has been given a token.
"""

import gzip
from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from string import Template

import msgspec

_STYLES = ("uplot/uPlot.min.css", "page.css", "report.css")
_SCRIPTS = (
    "uplot/uPlot.iife.min.js",
    "elements.js",
    "sources.js",
    "charts.js",
    "layout.js",
    "painter.js",
    "map.js",
    "lists.js",
    "queues.js",
    "shadow.js",
    "details.js",
    "panel.js",
    "dry_run.js",
    "live.js",
    "report.js",
    "main.js",
)
"""They share one scope, in this order."""


@cache
def live_page() -> tuple[str, str]:
    """The document, and the policy for its HTTP header."""
    policy = _policy(connect="'self'")
    return _filled(policy, ""), f"{policy}; frame-ancestors 'none'"


def report_page(data: object) -> str:
    """The data is packed, so that it is small, and so that nothing in it can end its element."""
    packed = gzip.compress(msgspec.json.encode(data), 6, mtime=0)
    return _filled(_policy(connect="'none'"), b64encode(packed).decode())


def _filled(policy: str, data: str) -> str:
    return Template(_read("page.html")).substitute(policy=policy, style=_style(), script=_script(), data=data)


def _policy(*, connect: str) -> str:
    script, style = (b64encode(sha256(text.encode()).digest()).decode() for text in (_script(), _style()))
    return (
        f"default-src 'none'; script-src 'sha256-{script}'; style-src 'sha256-{style}'; img-src data:; "
        f"connect-src {connect}; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"
    )


def _script() -> str:
    return "\n".join([f"/* uPlot\n{_read('uplot/LICENSE')}*/", '"use strict";', *map(_read, _SCRIPTS)])


def _style() -> str:
    return "\n".join(map(_read, _STYLES))


@cache
def _read(name: str) -> str:
    return files(__package__).joinpath(f"static/{name}").read_text("utf-8")
