"""The device of the couple model's variables."""

import contextlib

import tensorflow as tf

from kw2v.errors import Kw2vError


def select_graph_device(requested_device: str) -> str:
    """Resolve the setting `device` for the graph step, which reaches a GPU through TensorFlow."""
    has_gpu = bool(tf.config.get_visible_devices("GPU"))
    if requested_device == "cuda" and not has_gpu:
        raise Kw2vError("With `step=graph`, `device=cuda` needs a GPU that TensorFlow can use, and it finds none.")
    return "cuda" if has_gpu and requested_device != "cpu" else "cpu"


def create_device_scope(step: str, device: str) -> contextlib.AbstractContextManager[object]:
    """Return the scope for the variables of a model that `step` trains on `device`.

    For the graph step it is the caller's strategy, else the CPU, else all visible GPUs. The fused step has its own
    copy on the device, so the variables stay on the CPU, and TensorFlow must not reserve nearly all GPU memory.
    """
    if step != "graph":
        for gpu in tf.config.list_physical_devices("GPU") if device == "cuda" else ():
            with contextlib.suppress(RuntimeError, ValueError):  # The caller has already configured or used the device.
                tf.config.experimental.set_memory_growth(gpu, True)
        return tf.device("CPU")
    is_cuda = select_graph_device(device) == "cuda"
    if tf.distribute.has_strategy():
        return contextlib.nullcontext()
    if is_cuda and len(tf.config.get_visible_devices("GPU")) > 1:
        return tf.distribute.MirroredStrategy().scope()
    return tf.device("GPU" if is_cuda else "CPU")
