"""Registers kw2v's layers with `keras.models.load_model` on `import kw2v`, without importing Keras."""

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_LAYER_MODULES = {
    "TextEncoder": "layers.encoder",
    "MatrixInitializer": "layers.initializers",
    "SubwordEmbedding": "training.couple_model",
    "ContextMean": "training.couple_model",
    "LearnedEmbedding": "sentiment.network",
    "TextFeatures": "sentiment.network",
}


def _make_lazy_class(name: str) -> type:
    def from_config(config: dict[str, object]) -> object:
        return getattr(importlib.import_module(f"kw2v.{_LAYER_MODULES[name]}"), name).from_config(config)

    return type(name, (), {"from_config": staticmethod(from_config)})


def _register_lazy_classes(keras: ModuleType) -> None:
    for name in _LAYER_MODULES:  # The real class replaces the lazy one when its module is imported.
        keras.saving.get_custom_objects().setdefault(f"kw2v>{name}", _make_lazy_class(name))


class _KerasImportHook:
    """A meta path finder that registers the layers after Keras is imported."""

    _is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "keras" or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            exec_module = spec.loader.exec_module

            def exec_and_register(module: ModuleType) -> None:
                exec_module(module)
                _register_lazy_classes(module)

            spec.loader.exec_module = exec_and_register  # type: ignore[method-assign]
        return spec


def register_layers() -> None:
    if hasattr(sys.modules.get("keras"), "saving"):
        _register_lazy_classes(sys.modules["keras"])
    else:
        sys.meta_path.insert(0, _KerasImportHook())
