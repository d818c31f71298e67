"""Runs a transformer's ONNX graph on token ids."""

import mmap
import posixpath
import re

import numpy as np

from kw2v.arrays import Float32Array, Int64Array
from kw2v.pretrained.huggingface import ModelFiles
from kw2v.settings import resolve_thread_count

# A tensor's `external_data` entry in protobuf's encoding: the key "location", and then the length of a filename.
_EXTERNAL_DATA_ENTRY = re.compile(rb"\x0a\x08location\x12([\x01-\x7f])")
_BATCH_TOKENS = 1024


class OnnxGraph:
    """The graph in `filename`. `output` describes the output that `run` returns."""

    def __init__(self, files: ModelFiles, filename: str, threads: int) -> None:
        import onnxruntime

        path = files.get_file(filename)
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            for entry in _EXTERNAL_DATA_ENTRY.finditer(content):
                data_filename = content[entry.end() : entry.end() + ord(entry[1])].decode()
                files.get_file(posixpath.join(posixpath.dirname(filename), data_filename))
            # Dynamic quantization takes its scale from the whole batch, so a text's embedding would depend on others.
            self.batch_tokens = 1 if content.find(b"DynamicQuantize") >= 0 else _BATCH_TOKENS
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = resolve_thread_count(threads)
        options.log_severity_level = 4  # Logs only fatal errors; other errors raise exceptions.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        outputs = self._session.get_outputs()
        self.output = next((output for output in outputs if output.name == "sentence_embedding"), outputs[0])

    def run(self, token_ids: Int64Array) -> Float32Array:
        """Return the output for a batch of shape (texts, tokens) that has no padding."""
        available_inputs = {
            "input_ids": token_ids,
            "attention_mask": np.ones_like(token_ids),
            "token_type_ids": np.zeros_like(token_ids),
            "position_ids": np.indices(token_ids.shape, np.int64)[1],
        }
        inputs = {node.name: available_inputs[node.name] for node in self._session.get_inputs()}
        return np.asarray(self._session.run([self.output.name], inputs)[0], np.float32)
