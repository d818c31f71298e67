"""Assembles an offline HTML page from the files in `assets/`, BokehJS and the page's content."""

import html
import importlib.util
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template

import numpy as np

from kw2v.arrays import Float64Array, FloatArray
from kw2v.report.colours import COLOURS

_ASSETS_DIRECTORY = Path(__file__).with_name("assets")
_IMPORT_STATEMENT = re.compile(r"^import .*;$", re.MULTILINE)


def _read_asset(name: str) -> str:
    return (_ASSETS_DIRECTORY / name).read_text("utf-8")


def _read_bokehjs() -> str:
    """Return the bundles of the installed `bokeh` package, which is not imported because that takes 0.5 s."""
    spec = importlib.util.find_spec("bokeh")
    assert spec and spec.origin
    directory = Path(spec.origin).parent / "server" / "static" / "js"
    return "\n".join((directory / name).read_text("utf-8") for name in ("bokeh.min.js", "bokeh-api.min.js"))


def scale_to_unit_square(points: FloatArray) -> Float64Array:
    """Scale each axis of `points` to [0, 1], rounded to five decimals. An axis without variation maps to 0.5."""
    spans = np.ptp(points, axis=0).astype(np.float64)
    return np.round(0.5 + (points - points.min(axis=0) - spans / 2) / np.maximum(spans, 1e-6), 5)


def encode_json(value: object) -> str:
    """Return `value` as JSON with each "<" escaped, so that no string can close the enclosing script element."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def render_page(title: str, body_name: str, script_names: Sequence[str], content: Mapping[str, object]) -> bytes:
    """Return an HTML page with the body asset `body_name`, the script assets `script_names`, and `content` as JSON.

    The scripts are concatenated into one module, so their top-level names must be distinct.
    """
    script = "\n".join(map(_read_asset, ("dom.js", "map.js", *script_names)))
    page = Template(_read_asset("page.html")).substitute(
        title=html.escape(title),
        style=_read_asset("page.css"),
        body=_read_asset(body_name),
        content=encode_json({"colours": COLOURS, **content}),
        library=_read_bokehjs(),
        script=_IMPORT_STATEMENT.sub("", script),
    )
    return page.encode(errors="replace")
