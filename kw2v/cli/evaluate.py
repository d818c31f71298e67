import argparse
from collections.abc import Iterator

from kw2v.analysis.evaluation import DEFAULT_RESTRICT_VOCAB, Score, evaluate
from kw2v.cli import formatting, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model_arguments(parser)
    options.add_all_words_option(parser)
    parser.add_argument(
        "files", nargs="*", metavar="FILE", help="analogies or scored word pairs (default: a built-in set)"
    )
    parser.add_argument(
        "--restrict-vocab",
        type=int,
        default=DEFAULT_RESTRICT_VOCAB,
        metavar="N",
        help="use the N most frequent words (default: %(default)s)",
    )


def run_command(arguments: argparse.Namespace) -> list[Score]:
    vectors = options.load_model(arguments)
    return evaluate(vectors, *arguments.files, restrict_vocab=arguments.restrict_vocab, all_words=arguments.all_words)


def _format_score(label: str, score: Score) -> tuple[str, str, str]:
    metric = "accuracy" if "accuracy" in score else "spearman"
    value = "no score" if score.get(metric) is None else f"{metric} {score.get(metric):.3f}"
    return label, value, f"covers {score['answered']:,} of {score['total']:,} ({score['coverage']:.0%})"


def format_result(result: list[Score]) -> Iterator[str]:
    rows = []
    for score in result:
        rows.append(_format_score(score["name"], score))
        rows += (_format_score(f"  {name}", section_score) for name, section_score in score.get("sections", {}).items())
    return formatting.align_columns(rows)
