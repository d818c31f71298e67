"""`predict_sentiment`. Unlike the training calls, it imports neither scikit-learn nor TensorFlow."""

from typing import TYPE_CHECKING, Unpack

from kw2v.files.arrow_columns import concat_tables
from kw2v.files.paths import InputData, PathLike, is_path
from kw2v.files.reading.dataframes import to_dataframe
from kw2v.files.reading.read_options import ReadKeywords, ReadOptions
from kw2v.files.writing.atomic_write import validate_outputs
from kw2v.files.writing.table_writer import validate_table_path, write_table
from kw2v.sentiment.inference.prediction_table import build_prediction_table, iter_predictions
from kw2v.sentiment.persistence import load_predictor

if TYPE_CHECKING:
    import pandas as pd

    from kw2v.api.classifier import SentimentClassifier

# These are evaluated lazily, so `inspect.signature` works without importing scikit-learn or pandas.
type ClassifierLike = SentimentClassifier | PathLike
type DataFrame = pd.DataFrame


def predict_sentiment(
    model: ClassifierLike,
    texts: InputData,
    output: PathLike | None = None,
    *,
    explain: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    verbose: bool = False,
    **read_keywords: Unpack[ReadKeywords],
) -> DataFrame | int:
    """Predict the label of every text, in batches. A text without an in-vocabulary word gets none.

    Args:
        model: A `SentimentClassifier` or its directory.
        texts: Strings, a DataFrame or files. A string in a list is always a text.
        output: A table to write.
        explain: Whether to add `reasons`, the words that contribute most to each text's label.
        overwrite: Whether to replace an existing `output`.
        threads: The number of threads. By default, the classifier's, or all cores.
        verbose: Whether to report what was read on standard error.
        **read_keywords: `column`, `encoding`, `separator` and `header`. The default column is the training one.

    Returns:
        Every row and column of `texts`, with `predicted` and each class's probability. With `output`, the row count.

    Raises:
        Kw2vError: If there are no texts, or `output` is an input or may not be replaced.
    """
    read_options = ReadOptions.from_keywords(**read_keywords)
    validate_outputs([output and validate_table_path(output)], [texts, model], overwrite)
    if is_path(model):
        predictor = load_predictor(model)
    else:
        predictor = model._get_predictor()
        threads = threads or model.threads
    batches = iter_predictions(predictor, texts, read_options, explain=explain, threads=threads, verbose=verbose)
    tables = (build_prediction_table(predictor, batch) for batch in batches)
    if output is not None:
        return write_table(tables, output, overwrite)
    return restore_index(to_dataframe(concat_tables(list(tables))), texts)


def restore_index(frame: pd.DataFrame, input_data: InputData) -> pd.DataFrame:
    """Give `frame` the index of `input_data`, if that is a pandas object, so that assignments align with its rows."""
    import pandas as pd

    if not isinstance(input_data, pd.DataFrame | pd.Series):
        return frame
    # The reader turns a named index into leading columns.
    index_columns = [name for name in input_data.index.names if name in frame and name not in pd.DataFrame(input_data)]
    return frame.drop(columns=index_columns).set_axis(input_data.index)
