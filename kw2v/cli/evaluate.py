import argparse
from collections.abc import Iterator

from kw2v.analysis.evaluation import DEFAULT_RESTRICT_VOCAB, Score, evaluate, get_metric
from kw2v.cli import formatting, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_arguments(parser)
    options.add_all_words_option(parser)
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="analogies, scored word pairs, or a CSV with the columns category and word (default: a built-in set)",
    )
    parser.add_argument(
        "--restrict-vocab",
        type=int,
        default=DEFAULT_RESTRICT_VOCAB,
        metavar="N",
        help="use the N most frequent words (default: %(default)s)",
    )
    parser.add_argument(
        "--min-count", type=int, metavar="N", help="score only the category words that occur N times (default: all)"
    )


def run_command(arguments: argparse.Namespace) -> list[Score]:
    keywords = options.get_provided_options(arguments, "restrict_vocab all_words min_count")
    return evaluate(options.load_model(arguments), *arguments.files, **keywords)


def _format_score(label: str, score: Score) -> tuple[str, str, str]:
    metric, value = get_metric(score)
    text = "no score" if value is None else f"{metric} {value:.3f}"
    return label, text, f"covers {score['answered']:,} of {score['total']:,} ({score['coverage']:.0%})"


def format_result(result: list[Score]) -> Iterator[str]:
    rows = []
    for score in result:
        rows.append(_format_score(score["name"], score))
        rows += (_format_score(f"  {name}", section_score) for name, section_score in score.get("sections", {}).items())
    return formatting.align_columns(rows)
