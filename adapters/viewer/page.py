"""The one page, with its scripts and styles inline and a policy that allows only those."""

import gzip
import hashlib
import json
from base64 import b64encode
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

STATIC = Path(__file__).with_name("static")
SCRIPTS = (
    *("dom", "format", "source", "run", "headline", "chart", "progress", "lanes", "lineage"),
    *("table", "gains", "diff", "files", "results", "calls", "detail", "main"),
)
"""Plain scripts that share one scope. Only the last one starts anything."""
STYLES = ("page", "tables", "detail")


class Page(NamedTuple):
    html: str
    policy: str


def build_page(data: str | None = None) -> Page:
    """A page that holds `data`, a JSON object of answers by link, or else asks its server."""
    scripts = [plotly_script(), *(_read(f"{name}.js") for name in SCRIPTS)]
    style = "".join(_read(f"{name}.css") for name in STYLES)
    directives = {
        "default-src": "'none'",
        "script-src": " ".join(map(_hash, scripts)),
        # Plotly fills empty style elements through the object model. Its styles for maps, which
        # we do not draw, are refused.
        "style-src": f"{_hash(style)} {_hash('')}",
        "img-src": "data:",
        "connect-src": "'none'" if data else "'self'",
        "base-uri": "'none'",
        "form-action": "'none'",
    }
    policy = "; ".join(f"{name} {sources}" for name, sources in directives.items())
    html = Template(_read("page.html")).substitute(
        policy=policy,
        style=style,
        # Base64 cannot end its element, whatever a model wrote.
        data=b64encode(gzip.compress(data.encode(), 6, mtime=0)).decode() if data else "",
        scripts="\n".join(f"<script>{script}</script>" for script in scripts),
    )
    return Page(html, policy)


def to_json(value: Any) -> str:
    """Browsers refuse NaN and Infinity, which metrics may hold, so those become strings."""
    try:
        return json.dumps(value, allow_nan=False, separators=(",", ":"))
    except ValueError:
        return to_json(json.loads(json.dumps(value), parse_constant=str))


def plotly_script() -> str:
    """The JavaScript that Plotly's Python package ships. The package is not imported."""
    package = find_spec("plotly")
    assert package and package.origin
    return (Path(package.origin).parent / "package_data/plotly.min.js").read_text(encoding="utf-8")


def _read(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
