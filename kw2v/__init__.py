"""Word vectors from your own text, through Keras.

`__init__.pyi` lists the public names, for type checkers and for this module. Each name is imported on first use, so
`import kw2v` and queries do not import TensorFlow.
"""

import ast
import importlib
from pathlib import Path

from kw2v.keras_registry import register_layers

__version__ = "0.4.0"

_MODULE_BY_NAME = {
    alias.name: node.module
    for node in ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
    if isinstance(node, ast.ImportFrom)
    for alias in node.names
}
__all__ = sorted(_MODULE_BY_NAME)
register_layers()


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'kw2v' has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULE_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return __all__
