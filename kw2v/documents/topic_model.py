"""Fitting topics, assigning them to any texts, and storing them in a model directory."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from zlib_ng import zlib_ng

from kw2v.analysis.clustering import LinearClassifier, assign_clusters
from kw2v.arrays import BoolArray, Float32Array, IntArray, to_arrow, to_numpy
from kw2v.documents.keywords import build_names, select_keywords
from kw2v.documents.novelty import HashedWords, NoveltyDetector
from kw2v.documents.topic_space import TopicSpace, TopicTexts
from kw2v.errors import Kw2vError
from kw2v.files.paths import PathLike
from kw2v.files.reading.read_options import ReadOptions
from kw2v.files.reading.records import read_records
from kw2v.files.writing.table_writer import write_table
from kw2v.pretrained.sentence_models import SentenceModel, SentenceModelReference
from kw2v.storage.loading import load
from kw2v.storage.model_directory import TOPIC_NAMES_FILE, TOPICS_FILE, wrap_load_errors
from kw2v.storage.schema import deserialize, serialize
from kw2v.vectors.word_vectors import WordVectors

_MAX_DEFAULT_TOPIC_COUNT = 20
_MIN_ROWS_PER_DEFAULT_TOPIC = 20
_NEIGHBOUR_COUNT = 10
_SENTENCE_MODEL_SMOOTHING_ROUNDS = 3  # The neighbours of word vectors are too noisy for more than one round.
# A topic's keywords come from a sample of its rows.
_KEYWORD_SAMPLE_CHARACTERS = 150_000
_KEYWORD_TEXT_CHARACTERS = 3000


@dataclass
class TopicMetadata:
    """The JSON entry of `topics.npz`."""

    keywords: list[list[str]]
    sizes: list[int]  # The saved corpus's row count in each topic, and last the count of the rows that fit none.
    vectors_checksum: int
    sentence_model: SentenceModelReference | None


def _compute_checksum(vectors: WordVectors) -> int:
    return zlib_ng.crc32(np.ascontiguousarray(vectors.matrix).data)


def _sample_documents(texts: TopicTexts, rows: IntArray) -> pa.Array:
    shuffled = to_arrow(np.random.default_rng(0).permutation(rows)[: _KEYWORD_SAMPLE_CHARACTERS // 10])
    excerpts = pc.utf8_slice_codeunits(texts.texts.take(shuffled), 0, _KEYWORD_TEXT_CHARACTERS)
    sample_size = np.searchsorted(np.cumsum(to_numpy(pc.utf8_length(excerpts))), _KEYWORD_SAMPLE_CHARACTERS)
    return excerpts[:sample_size] if texts.documents is texts.texts else texts.documents.take(shuffled[:sample_size])


def find_keywords(texts: TopicTexts, masks: Sequence[BoolArray], vectors: WordVectors) -> list[list[str]]:
    """Return the keywords of the rows in each of `masks`."""
    return select_keywords([_sample_documents(texts, np.flatnonzero(mask)) for mask in masks], vectors.vocabulary)


def _fit_classifier(points: Float32Array, count: int | None, seed: int, smoothing_round_count: int) -> LinearClassifier:
    count = count or int(np.clip(len(points) // _MIN_ROWS_PER_DEFAULT_TOPIC, 2, _MAX_DEFAULT_TOPIC_COUNT))
    neighbour_count = min(_NEIGHBOUR_COUNT, len(points) // (4 * count))  # At most 1/4 of the mean topic size.
    if len(points):
        cluster_ids = assign_clusters(
            points, count, seed, neighbour_count=neighbour_count, smoothing_round_count=smoothing_round_count
        )
        if len((classifier := LinearClassifier.fit(points, cluster_ids)).biases) > 1:
            return classifier
    raise Kw2vError("Expected at least two different texts for topics, but these are all alike. Give more texts.")


def _read_names(path: Path, topic_count: int) -> list[str]:
    records = read_records(path, ReadOptions(header=True), "the columns topic and name")
    numbers, names = (records.get_strings(records.table.get_column_index(name)) for name in ("topic", "name"))
    for number in map(str, range(topic_count)):
        if numbers.count(number) != 1 or not names[numbers.index(number)]:
            raise Kw2vError(
                f"Expected one row with a name for topic {number} in {path}. To merge topics, keep their rows and give "
                "them one name. To restore the original names, delete the file."
            )
    return [" ".join(names[numbers.index(str(number))].split()) for number in range(topic_count)]


@dataclass
class TopicModel:
    """Assigns a topic to a text, from that text alone. Topics with equal `names` are merged by `Topics`."""

    vectors: WordVectors
    sentence_model: SentenceModel | None
    space: TopicSpace
    classifier: LinearClassifier
    detector: NoveltyDetector
    keywords: list[list[str]]
    names: list[str]
    saved_sizes: list[int] | None = None  # For a loaded model, the `sizes` of its `TopicMetadata`.

    @classmethod
    def fit(
        cls, texts: TopicTexts, vectors: WordVectors, sentence_model: SentenceModel | None, count: int | None, seed: int
    ) -> Self:
        space = TopicSpace.fit(texts, vectors, seed)
        points = space.embed_texts(texts)
        has_point = points.any(axis=1)
        smoothing_round_count = _SENTENCE_MODEL_SMOOTHING_ROUNDS if sentence_model else 1
        classifier = _fit_classifier(points[has_point], count, seed, smoothing_round_count)
        topic_ids = np.where(has_point, classifier.predict(points), -1)
        keywords = find_keywords(texts, [topic_ids == topic for topic in range(len(classifier.biases))], vectors)
        detector = NoveltyDetector.fit(texts.words, topic_ids)
        return cls(vectors, sentence_model, space, classifier, detector, keywords, build_names(keywords))

    def assign_topics(self, words: HashedWords, points: Float32Array) -> IntArray:
        """Return each text's topic, or `len(names)` if it fits none, or -1 if it has no words."""
        topic_ids = self.classifier.predict(points)
        topic_ids[self.detector.find_novel_texts(words, topic_ids)] = len(self.names)
        has_words = np.bincount(words.rows, minlength=len(points)) > 0
        return np.where(points.any(axis=1), topic_ids, np.where(has_words, len(self.names), -1))

    def write_arrays(self, path: Path, topic_ids: IntArray) -> None:
        """Write `topics.npz`. `topic_ids` are from `assign_topics`, and give the saved sizes."""
        sizes = np.bincount(topic_ids[topic_ids >= 0], minlength=len(self.names) + 1).tolist()
        reference = self.sentence_model.reference if self.sentence_model else None
        metadata = serialize(TopicMetadata(self.keywords, sizes, _compute_checksum(self.vectors), reference))
        arrays = {**self.space._asdict(), **self.classifier._asdict(), **self.detector._asdict()}
        np.savez_compressed(path, allow_pickle=False, metadata=json.dumps(metadata), **arrays)

    def write_names(self, path: Path) -> None:
        write_table(pa.table({"topic": range(len(self.names)), "name": self.names}), path)

    @classmethod
    def load(cls, model: PathLike) -> Self:
        """Read the topics that `explore` saved in the directory `model`, with the names in its `topics.csv`."""
        directory = Path(model).expanduser()
        if not (directory / TOPICS_FILE).is_file():
            raise Kw2vError(f"{directory} has no saved topics. Pass a directory that 'kw2v explore' wrote.")
        # A zip archive verifies the checksum of each member that is read.
        with wrap_load_errors(directory / TOPICS_FILE), np.load(directory / TOPICS_FILE, allow_pickle=False) as arrays:
            metadata = deserialize(TopicMetadata, json.loads(arrays["metadata"].item()))
            space = TopicSpace(*(arrays[name] for name in TopicSpace._fields))
            classifier = LinearClassifier(*(arrays[name] for name in LinearClassifier._fields))
            detector = NoveltyDetector(*(arrays[name] for name in NoveltyDetector._fields))
        vectors = load(directory)
        if _compute_checksum(vectors) != metadata.vectors_checksum:
            raise Kw2vError(
                f"The word vectors in {directory} have changed since its topics were saved. "
                "Restore them, or fit new topics with `count`."
            )
        names_path = directory / TOPIC_NAMES_FILE
        keywords = metadata.keywords
        names = _read_names(names_path, len(keywords)) if names_path.exists() else build_names(keywords)
        sentence_model = metadata.sentence_model.load_model() if metadata.sentence_model else None
        return cls(vectors, sentence_model, space, classifier, detector, keywords, names, metadata.sizes)
