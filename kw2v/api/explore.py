"""`kw2v.explore_corpus`: writes a model directory with a corpus's topics, and a page about its texts."""

import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from kw2v.api.save import write_model_directory
from kw2v.api.train import train
from kw2v.corpus.documents import CorpusInput
from kw2v.corpus.tokenize import StopWords
from kw2v.documents.index import DocumentIndex
from kw2v.documents.indexed_corpus import CorpusRows
from kw2v.documents.periods import validate_period
from kw2v.documents.row_filters import RowFilter, RowSelector
from kw2v.documents.topic_model import TopicModel
from kw2v.documents.topics import Topics
from kw2v.errors import Kw2vError
from kw2v.files.paths import STANDARD_INPUT, PathLike, find_input_paths
from kw2v.files.reading.dataframes import to_dataframe
from kw2v.files.reading.read_options import ReadKeywords, ReadOptions
from kw2v.files.writing.atomic_write import DirectoryOutput
from kw2v.pretrained.loading import PretrainedLike
from kw2v.pretrained.sentence_models import SentenceModelLike, load_sentence_model
from kw2v.report.breakdown import detect_breakdowns, encode_breakdowns
from kw2v.report.texts_page import render_texts_page
from kw2v.settings import FIELDS, Settings, SettingsOverrides, validate_number, validate_parameter_names
from kw2v.storage.model_directory import TOPIC_NAMES_FILE, TOPICS_FILE, create_model_output, list_managed_files
from kw2v.storage.schema import WORD2VEC, JsonObject
from kw2v.training.result import TrainingResult

_PAGE_FILE = "texts.html"
_MAX_TOPIC_COUNT = 200


class ExploreKeywords(SettingsOverrides, ReadKeywords, total=False):
    """The fields of `Settings`, and the read options."""


@dataclass(frozen=True)
class Exploration:
    """The result of `explore_corpus`.

    Attributes:
        page: The path of texts.html.
        columns: The input columns that the page holds.
        other_columns: The columns that `by` could add to the page.
        embedded_row_count: The number of texts on the page. It is less than `len(topics.labels)` for a sample.
        topics: The `Topics` of the selected rows.
        index: A `DocumentIndex` of all rows.
        training: The result of training, or None with `topics_from`.
    """

    page: Path
    columns: list[str]
    other_columns: list[str]
    embedded_row_count: int
    topics: Topics
    index: DocumentIndex
    training: TrainingResult | None


def _is_stream(corpus: CorpusInput) -> bool:
    """Return True for an input that can be read only once: an iterator, standard input or a pipe."""
    paths = find_input_paths(corpus)
    return isinstance(corpus, Iterator) or any(str(path) == STANDARD_INPUT or Path(path).is_fifo() for path in paths)


def _copy_model(source: Path, output: DirectoryOutput, new_files: Mapping[str, Callable[[Path], object]]) -> None:
    """Write `new_files` and the rest of the model directory `source` to `output`. An edited topics.csv is kept."""
    with output.stage_files() as directory:
        for name, write_file in new_files.items():
            write_file(directory / name)
        for name in (list_managed_files(source, WORD2VEC) or set()) - {_PAGE_FILE, TOPICS_FILE}:
            (shutil.copytree if (source / name).is_dir() else shutil.copyfile)(source / name, directory / name)


def explore_corpus(
    corpus: CorpusInput,
    output: PathLike,
    *,
    overwrite: bool = False,
    topics_from: PathLike | None = None,
    count: int | None = None,
    by: str | Sequence[str] | None = None,
    where: RowFilter | None = None,
    since: object = None,
    until: object = None,
    period: str | None = None,
    sentence_model: SentenceModelLike | None = None,
    pretrained: PretrainedLike | None = None,
    stop_words: StopWords | None = None,
    day_first: bool | None = None,
    verbose: bool = False,
    **keywords: Unpack[ExploreKeywords],
) -> Exploration:
    """Write a model directory with the topics of `corpus`, and texts.html, a page that holds its texts.

    Args:
        corpus: A path, a list of paths, a DataFrame, or strings.
        output: The model directory to write.
        overwrite: Whether to replace an existing model, including its topics.csv.
        topics_from: A directory that this function wrote. Its topics are applied, and compared with their saved
            shares. Nothing is trained: `output` gets a copy of its model.
        count: The number of topics, from 2 to 200. By default it is up to 20.
        by: The columns to break the counts down by, or `[]` for none. By default, those with up to 12 values.
        where: Selects the rows of the topics and the page, as in `DocumentIndex.search`. Training reads all rows.
        since: The first year, month or date of the selected rows.
        until: Their last year, month or date.
        period: "day", "week", "month", "quarter" or "year". By default it follows from the dates.
        sentence_model: "english", "multilingual", "transformer", or a hub name or directory, for better topics.
        pretrained: As in `kw2v.train`.
        stop_words: As in `kw2v.train`.
        day_first: Whether 01/02/2024 is in February, if the dates do not show it.
        verbose: Whether to show progress on standard error.
        **keywords: The read options `column`, `encoding`, `separator` and `header`, and the settings of `Word2Vec`.
            `adjacent` is 0 by default, which groups words by topic.

    Returns:
        An `Exploration`.

    Raises:
        Kw2vError: If an argument or the input is invalid, or if `output` exists and `overwrite` is False.
    """
    validate_parameter_names(keywords, [*FIELDS, *ReadKeywords.__optional_keys__])
    validate_period(period)
    count = None if count is None else validate_number("count", count, int, 2, _MAX_TOPIC_COUNT)
    overrides: JsonObject = {name: value for name, value in keywords.items() if name in FIELDS and value is not None}
    read_keywords: JsonObject = {name: value for name, value in keywords.items() if name not in FIELDS}
    settings = Settings.from_overrides(**overrides)
    fit_options = {"count": count, "pretrained": pretrained, "stop_words": stop_words, **overrides, "threads": None}
    if topics_from is not None and (names := [name for name, value in fit_options.items() if value is not None]):
        raise Kw2vError(f"`topics_from` applies saved topics and trains nothing. Omit `{names[0]}` or `topics_from`.")

    with create_model_output(output, overwrite) as directory:
        saved_model = None if topics_from is None else TopicModel.load(topics_from)
        trained_columns = saved_model.vectors.text_columns if saved_model else ()
        rows = CorpusRows.read(corpus, ReadOptions.from_keywords(**read_keywords), trained_columns)
        mask = RowSelector(rows, day_first).match_rows(where, since, until)
        selected_rows = rows.filter_rows(mask)
        # Detection uses all rows: a filter could leave only a few values of a column of names.
        by, other_columns = detect_breakdowns(rows) if by is None else ([by] if isinstance(by, str) else by, [])
        breakdowns = encode_breakdowns(selected_rows.table, by)
        if sentence_model is not None:
            sentence_model = load_sentence_model(sentence_model, settings.threads)
        if saved_model:
            training, vectors = None, saved_model.vectors
        else:
            if _is_stream(corpus):
                corpus, read_keywords = to_dataframe(rows.table), {"column": rows.text_columns}
            training_keywords: JsonObject = {"adjacent": 0, "distributed": False, **overrides, **read_keywords}
            training = train(corpus, pretrained=pretrained, stop_words=stop_words, verbose=verbose, **training_keywords)
            vectors = training.vectors

        index = DocumentIndex(vectors, rows, sentence_model=sentence_model, day_first=day_first, verbose=verbose)
        topics = index.topics(count, settings.seed, topics_from=saved_model, where=mask, period=period)
        group_ids = DocumentIndex(vectors, selected_rows).find_duplicates().similar_groups
        page = render_texts_page(directory.path.name, topics, len(index), group_ids, breakdowns, settings.seed)
        files: dict[str, Callable[[Path], object]] = {
            TOPICS_FILE: lambda path: topics.model.write_arrays(path, topics.unmerged_ids),
            TOPIC_NAMES_FILE: topics.model.write_names,
            _PAGE_FILE: lambda path: path.write_bytes(page.html),
        }
        if training:
            training.output = directory.path
            write_model_directory(directory, training, files)
        elif topics_from:
            _copy_model(Path(topics_from).expanduser(), directory, files)
    page_path = directory.path / _PAGE_FILE
    return Exploration(page_path, page.column_names, other_columns, page.embedded_row_count, topics, index, training)
