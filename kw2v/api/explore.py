"""`kw2v.explore_corpus`: trains on a corpus, and writes a model directory with a page about its texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from kw2v.api.save import write_model_directory
from kw2v.corpus.documents import CorpusInput
from kw2v.corpus.rows import RowReader
from kw2v.corpus.tokenize import StopWords
from kw2v.documents.index import DocumentIndex
from kw2v.documents.topics import Topics
from kw2v.files.arrow_columns import concat_tables
from kw2v.files.dataframes import to_dataframe
from kw2v.files.paths import STANDARD_INPUT, PathLike, find_input_paths
from kw2v.files.read_options import ReadKeywords, ReadOptions
from kw2v.pretrained.loading import PretrainedLike
from kw2v.pretrained.sentence_models import SentenceModelLike, load_sentence_model
from kw2v.report.breakdown import detect_breakdowns, encode_breakdowns
from kw2v.report.texts_page import render_texts_page
from kw2v.settings import (
    FIELDS,
    Settings,
    SettingsOverrides,
    document_settings,
    validate_number,
    validate_parameter_names,
)
from kw2v.storage.model_directory import create_model_output
from kw2v.training.job import TrainingJob
from kw2v.training.result import TrainingResult

_PAGE_FILE = "texts.html"
_MAX_TOPIC_COUNT = 200


class ExploreKeywords(SettingsOverrides, ReadKeywords, total=False):
    """The fields of `Settings`, and the read options."""


@dataclass(frozen=True)
class Exploration:
    """The result of `explore_corpus`."""

    page: Path
    columns: list[str]  # The input columns that are embedded in the page.
    embedded_row_count: int  # Less than `len(index)` if the page embeds a sample.
    topics: Topics
    index: DocumentIndex
    training: TrainingResult


def _is_stream(corpus: CorpusInput) -> bool:
    """Return True for an input that can be read only once: an iterator, standard input or a pipe."""
    paths = find_input_paths(corpus)
    return isinstance(corpus, Iterator) or any(str(path) == STANDARD_INPUT or Path(path).is_fifo() for path in paths)


@document_settings(Settings)
def explore_corpus(
    corpus: CorpusInput,
    output: PathLike,
    *,
    overwrite: bool = False,
    by: str | Sequence[str] | None = None,
    count: int | None = None,
    sentence_model: SentenceModelLike | None = None,
    pretrained: PretrainedLike | None = None,
    stop_words: StopWords | None = None,
    day_first: bool | None = None,
    verbose: bool = False,
    **keywords: Unpack[ExploreKeywords],
) -> Exploration:
    """Train on `corpus`, and write the model directory `output` with texts.html, a page that embeds the texts.

    `corpus`: a path, a list of paths, a DataFrame, or strings.
    `overwrite`: replace an existing model.
    `by`: the columns to break the counts down by. By default, those with few values; `[]` for none.
    `count`: the number of topics, by default up to 20.
    `sentence_model`: "english", "multilingual", "transformer", or a hub name or directory, for better topics.
    `pretrained`, `stop_words`: as in `kw2v.train`.
    `day_first`: True if the day precedes the month in ambiguous dates such as 01/02/2024.
    `verbose`: show progress on standard error.
    `column`, `encoding`, `separator`: read options, for a file in which they cannot be detected.

    The other `keywords` are training settings:

    {settings}
    """
    validate_parameter_names(keywords, [*FIELDS, *ReadKeywords.__optional_keys__])
    if count is not None:
        validate_number("count", count, int, 2, _MAX_TOPIC_COUNT)
    by = [by] if isinstance(by, str) else by
    read_keywords = ReadKeywords(
        column=keywords.get("column"), encoding=keywords.get("encoding"), separator=keywords.get("separator")
    )
    with create_model_output(output, overwrite) as directory:
        is_stream = _is_stream(corpus)
        if is_stream or by:
            reader = RowReader(corpus, ReadOptions.from_keywords(**read_keywords))
            table = concat_tables([batch.rows for batch in reader])
            encode_breakdowns(table, by or ())  # Validates `by` before training starts.
            if is_stream:
                corpus = to_dataframe(table)
                read_keywords = ReadKeywords(column=reader.text_columns, encoding=None, separator=None)
        job = TrainingJob(corpus, {**keywords, **read_keywords}, pretrained=pretrained, stop_words=stop_words)
        if sentence_model is not None:
            sentence_model = load_sentence_model(sentence_model, job.settings.threads)
        training = job.run(verbose=verbose)

        index = DocumentIndex(
            training.vectors,
            corpus,
            sentence_model=sentence_model,
            day_first=day_first,
            verbose=verbose,
            **read_keywords,
        )
        topics = index.topics(count, job.settings.seed)
        if by is None:
            breakdowns = detect_breakdowns(index.table, [*index.text_columns, index.date_column])
        else:
            breakdowns = encode_breakdowns(index.table, by)
        duplicate_group_ids = index.find_duplicates().similar_groups
        page = render_texts_page(directory.path.name, index, topics, duplicate_group_ids, breakdowns, job.settings.seed)
        training.output = directory.path
        write_model_directory(directory, training, {_PAGE_FILE: lambda path: path.write_bytes(page.html)})
    return Exploration(directory.path / _PAGE_FILE, page.column_names, page.embedded_row_count, topics, index, training)
