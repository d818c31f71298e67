"""The text that `kw2v train` prints when it finishes."""

from collections.abc import Iterator
from pathlib import Path

from tqdm import tqdm

from kw2v.analysis.loss_diagnosis import NORMAL_TRAINING_MESSAGE, is_untrained
from kw2v.cli.formatting import align_columns, strip_control_characters
from kw2v.errors import format_count
from kw2v.files.reading.read_statistics import format_skipped_counts
from kw2v.storage.schema import JsonObject

_MAX_LISTED_SOURCES = 5


def _format_skipped(summary: JsonObject) -> str:
    descriptions = format_skipped_counts(summary["left_out"])
    if not summary["counts_are_exact"]:
        descriptions.append("some rare words, to bound the memory for counting")
    return "; ".join(descriptions) or "nothing"


def _format_statistics(summary: JsonObject) -> Iterator[tuple[str, str]]:
    sources, losses = summary["sources"], summary["losses"]
    for index, source in enumerate(sources[:_MAX_LISTED_SOURCES]):
        yield "" if index else "Read", source
    if len(sources) > _MAX_LISTED_SOURCES:
        yield "", f"and {len(sources) - _MAX_LISTED_SOURCES:,} more"
    counts = f"{format_count(summary['documents'], 'document')}, {format_count(summary['tokens'], 'token')}"
    yield "Kept", f"{counts}, a vocabulary of {summary['vocabulary']:,}"
    yield "Left out", _format_skipped(summary)
    if summary["files_passed_over"]:
        yield "", f"such as {summary['files_passed_over'][0]}"
    tokens_per_second = summary["tokens"] * len(losses) * (1 - summary["resumed_at"]) / summary["train_seconds"]
    resumed = f", resumed at {summary['resumed_at']:.0%}" if summary["resumed_at"] else ""
    yield (
        "Trained",
        f"{format_count(summary['settings']['epochs'], 'epoch')} in {summary['train_seconds']:.1f} s "
        f"on {summary['device']}{resumed} ({tqdm.format_sizeof(tokens_per_second)} words a second), "
        f"loss {losses[0]:.4g} to {losses[-1]:.4g}",
    )
    if pretrained := summary.get("pretrained"):
        licence = f" ({pretrained['licence']})" if pretrained["licence"] else ""
        word_counts = f"{pretrained['known_words']:,} of the corpus's words, and {pretrained['other_words']:,} others"
        yield "Source", f"{pretrained['source']}{licence} gave {word_counts}"
    if "new_words" in summary:
        yield "New words", f"{summary['new_words']:,}  {', '.join(summary['first_new_words'])}"


def _format_sample_queries(summary: JsonObject) -> Iterator[str]:
    if summary["neighbours"]:
        yield from ("", "Neighbours")
        yield from align_columns(((word, ", ".join(words)) for word, words in summary["neighbours"].items()), "  ")
    if summary["analogies"]:
        yield from ("", "Analogies")
        yield from (strip_control_characters("  {} : {} :: {} : {}".format(*words)) for words in summary["analogies"])
    yield ""
    if summary["advice"]:
        yield summary["advice"]


def format_summary(summary: JsonObject) -> Iterator[str]:
    """Yield the lines for `TrainingResult.summary`."""
    yield from align_columns(_format_statistics(summary))
    yield from ("", summary["loss_warning"] or NORMAL_TRAINING_MESSAGE)
    if not (summary["loss_warning"] and is_untrained(summary["losses"], summary["settings"]["sequential"])):
        yield from _format_sample_queries(summary)
    if summary["output"]:
        yield f"Saved in {summary['output']}. Open {Path(summary['output'], 'report.html')} to explore."
    else:
        yield "The chief has saved the model."
