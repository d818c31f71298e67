"""Exporting a classifier as a `.keras` file and as a SavedModel."""

from pathlib import Path

import tensorflow as tf

from kw2v.files.atomic_write import DirectoryOutput
from kw2v.layers.keras_scope import isolate_keras
from kw2v.layers.saved_model import save_serving_function
from kw2v.sentiment.data.labels import LABEL_SEPARATOR
from kw2v.sentiment.inference.predictor import Predictor
from kw2v.sentiment.network import build_keras_classifier


@isolate_keras()
def export_keras_files(predictor: Predictor, output: DirectoryOutput, keras_path: Path) -> None:
    model = build_keras_classifier(predictor)
    model.save(keras_path)
    class_names = [str(label) for label in predictor.classes]

    def serve(texts: tf.Tensor) -> dict[str, tf.Tensor]:
        probabilities = model(tf.reshape(texts, [-1]), training=False)
        class_ids = tf.argmax(probabilities, axis=1)
        if not predictor.metadata.config.is_multi_label:
            return {"probabilities": probabilities, "label": tf.gather(class_names, class_ids)}
        rows, class_ids = tf.unstack(tf.where(probabilities + tf.one_hot(class_ids, len(class_names)) > 0.5), axis=1)
        selected_names = tf.gather(class_names, class_ids)
        labels = tf.strings.unsorted_segment_join(selected_names, rows, tf.size(texts), LABEL_SEPARATOR)
        return {"probabilities": probabilities, "label": labels}

    tokenizer = model.get_layer("features").tokenizer
    output.add_optional_file("saved_model", lambda path: save_serving_function(serve, tokenizer, {}, path))
