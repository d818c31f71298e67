"""Measures the classifier's accuracy with all or few labels, its diagnostics, and its prediction time."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import mean, median
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, f1_score

import kw2v
from benchmarks.harness import Benchmark, ProcessResult, ResultRow, measure_best_seconds, run_command
from kw2v.cli.demo import get_demo_reviews_path
from kw2v.sentiment.data.labels import decode_labels, encode_labels
from kw2v.sentiment.inference.attribution import remove_words
from kw2v.sentiment.training.baseline import predict_with_baseline

_SEEDS = (1, 2, 3)
_LABELS_PER_CLASS = 5
_RANDOM_LABEL_COUNT = 100
_UNEVEN_ROW_COUNT = 4000
_INTENTS_PER_CLASS = (26, 15, 10, 7, 5, 4, 4, 3, 2, 1)
_RARE_CLASS_FRACTION = 0.03
_FLIPPED_LABEL_COUNT = 100
_PEER_MODULE = "benchmarks.peer_classification"


def _read_table(path: str | Path) -> pd.DataFrame:
    texts, labels, _ = kw2v.read_labelled(path)
    return pd.DataFrame({"text": texts, "label": labels})


def _read_last_split(benchmark: Benchmark) -> list[pd.DataFrame]:
    """Return the training and test tables of the last `--labelled` data that has a test file, or an empty list."""
    splits = [paths.split(",") for paths in benchmark.arguments.labelled if "," in paths]
    return list(map(_read_table, splits[-1])) if splits else []


def _run_training(benchmark: Benchmark, paths: str, **options: Any) -> ProcessResult:
    training_path, *test_paths = paths.split(",")
    if paths == "imdb":
        training_path = str(benchmark.directory / "imdb.csv")
        pd.read_csv(get_demo_reviews_path()).query("source == 'imdb'").to_csv(training_path, index=False)
    arguments = [training_path, *(f"--test={path}" for path in test_paths), "--overwrite"]
    return run_command("sentiment", "train", *arguments, output=benchmark.directory / "model", **options)


def measure_accuracy(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Score the default model and the baseline on the same splits, averaged over three seeds."""
    for paths in benchmark.arguments.labelled:
        for options in ({}, {"pretrained": "english"})[: 1 if paths == "imdb" else 2]:
            results = [_run_training(benchmark, paths, seed=seed, **options) for seed in _SEEDS]
            yield {
                "data": Path(paths.split(",")[0]).stem,
                "vectors": options.get("pretrained", "trained"),
                "kw2v": mean(result.output["accuracy"] for result in results),
                "baseline": mean(result.output["baseline_accuracy"] for result in results),
                "process s": mean(result.seconds for result in results),
                "peak MB": max(result.peak_mb for result in results),
            }


def measure_few_labels(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Measure test accuracy on the banking data with five labels per class, and with all labels."""
    if not (directory := benchmark.arguments.collections):
        return
    training, test = (_read_table(directory / f"banking-{name}.csv") for name in ("train", "test"))
    for sentence_model in (None, "english", "transformer"):
        accuracies = []
        for seed in _SEEDS:
            labels = training.groupby("label").sample(_LABELS_PER_CLASS, random_state=seed)["label"]
            classifier = kw2v.classify_texts(training.assign(label=labels), sentence_model=sentence_model).classifier
            accuracies.append(classifier.score(test["text"], test["label"]))
        summary = kw2v.train_sentiment(training, test=test, sentence_model=sentence_model).summary
        yield {"sentence model": sentence_model or "none", "5 labels": mean(accuracies), "all": summary["accuracy"]}


def _make_uneven_tables(benchmark: Benchmark) -> dict[str, pd.DataFrame]:
    """Return the banking intents merged into ten uneven classes, and the training table of the last split."""
    split = _read_last_split(benchmark)
    tables = {"last split": split[0]} if split else {}
    if directory := benchmark.arguments.collections:
        banking = _read_table(directory / "banking-train.csv")
        intents = np.random.default_rng(1).permutation(sorted(set(banking["label"])))
        classes = np.repeat(range(len(_INTENTS_PER_CLASS)), _INTENTS_PER_CLASS)
        tables["banking"] = banking.assign(label=banking["label"].map(dict(zip(intents, classes, strict=True))))
    return {name: table.sample(min(_UNEVEN_ROW_COUNT, len(table)), random_state=1) for name, table in tables.items()}


def measure_uneven_classes(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Score `classify_texts` on the unlabelled rows, given 100 random labels, with and without class weights."""
    for name, table in _make_uneven_tables(benchmark).items():
        for class_weight in ("auto", None):
            scores = []
            for seed in _SEEDS:
                labels = table["label"].astype(str).sample(_RANDOM_LABEL_COUNT, random_state=seed)
                classifier = kw2v.classify_texts(table.assign(label=labels), class_weight=class_weight).classifier
                unlabelled = table.drop(labels.index)
                pair = unlabelled["label"].astype(str), classifier.predict(unlabelled["text"]).astype(str)
                scores.append((accuracy_score(*pair), f1_score(*pair, average="macro")))
            accuracy, macro_f1 = np.mean(scores, axis=0).tolist()
            yield {"data": name, "class weight": str(class_weight), "accuracy": accuracy, "macro-F1": macro_f1}


def _measure_rare_class(training: pd.DataFrame, test: pd.DataFrame, generator: np.random.Generator) -> ResultRow:
    rare_class = training["label"].value_counts().idxmin()

    def subsample_rare_class(table: pd.DataFrame) -> pd.DataFrame:
        is_rare = table["label"] == rare_class
        keep_probability = _RARE_CLASS_FRACTION / (1 - _RARE_CLASS_FRACTION) * (~is_rare).sum() / is_rare.sum()
        return table[~is_rare | (generator.random(len(table)) < keep_probability)]

    training = subsample_rare_class(training)
    test = subsample_rare_class(test)
    labels = encode_labels(training["label"], len(training))
    baseline = predict_with_baseline(list(training["text"]), labels, list(test["text"]), "balanced")
    return {
        "measure": "macro-F1 with 3% of one class, against the balanced baseline",
        "kw2v": kw2v.train_sentiment(training, test=test).summary["macro_f1"],
        "against": float(f1_score(test["label"], decode_labels(baseline), average="macro")),
    }


def measure_diagnostics(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Measure macro-F1 with a rare class, the detection of flipped labels, and the effect of attributed words."""
    if not (tables := _read_last_split(benchmark)):
        return
    training, test = tables
    generator = np.random.default_rng(0)
    yield _measure_rare_class(training, test, generator)
    flipped_rows = generator.choice(len(training), _FLIPPED_LABEL_COUNT, replace=False)
    classes, class_ids = np.unique(training["label"], return_inverse=True)
    class_ids[flipped_rows] += generator.integers(1, len(classes), _FLIPPED_LABEL_COUNT)
    training["label"] = classes[class_ids % len(classes)]
    suspects_path = benchmark.directory / "suspects.csv"
    classifier = kw2v.train_sentiment(training, test=test, suspects=suspects_path).classifier
    suspect_rows = pd.read_csv(suspects_path)["line"][:_FLIPPED_LABEL_COUNT] - 1
    yield {
        "measure": "of 100 flipped labels, those among the 100 most suspect",
        "kw2v": int(np.isin(suspect_rows, flipped_rows).sum()),
    }
    texts = list(test["text"][:500])
    explanations = classifier.explain(texts)
    control_words = [
        generator.permutation([token for token in kw2v.tokenize(text) if token not in words])[: len(words)].tolist()
        for text, words in zip(texts, explanations, strict=True)
    ]
    probabilities = classifier.predict_proba(texts)
    row: ResultRow = {"measure": "fall in probability without the named words, against as many others"}
    for name, removed_words in (("kw2v", explanations), ("against", control_words)):
        changes = probabilities - classifier.predict_proba(list(map(remove_words, texts, removed_words, strict=True)))
        row[name] = float(changes[np.arange(len(texts)), probabilities.argmax(axis=1)].mean())
    yield row


def _write_fasttext_lines(table: pd.DataFrame, path: Path) -> str:
    lines = (f"__label__{label} {' '.join(kw2v.tokenize(text))}\n" for text, label in table.itertuples(index=False))
    path.write_text("".join(lines), encoding="utf-8")
    return str(path)


def measure_prediction(benchmark: Benchmark) -> Iterator[ResultRow]:
    """Time predicting one text and the `--small` corpus. fastText gets tokenized lines, and writes no table."""
    corpus = benchmark.arguments.small
    if not (corpus and (tables := _read_last_split(benchmark))):
        return
    training, test = tables
    model_directory = benchmark.directory / "served"
    classifier, summary, _ = kw2v.train_sentiment(training, model_directory, test=test)
    texts = list(test["text"][:200])
    runs = (run_command("sentiment", "predict", model_directory, texts[0]) for _ in range(3))
    single_text_result = min(runs, key=lambda run: run.seconds)
    output = benchmark.directory / "predicted.csv"
    yield {
        "classifier": "kw2v",
        "accuracy": summary["accuracy"],
        "one text, process s": single_text_result.seconds,
        "one text, MB": single_text_result.peak_mb,
        "one text, warm ms": 1000 * median(measure_best_seconds(partial(classifier.predict, [text])) for text in texts),
        "corpus, process s": run_command("sentiment", "predict", model_directory, corpus, output=output).seconds,
    }
    if benchmark.has_peer("fasttext"):
        model_path = str(benchmark.directory / "fasttext.bin")
        paths = {
            name: _write_fasttext_lines(table, benchmark.directory / f"{name}.txt")
            for name, table in (("training", training), ("test", test), ("one", test[:1]))
        }
        scores = benchmark.run_peer_module(
            _PEER_MODULE, model=model_path, training=paths["training"], test=paths["test"]
        )
        single_text_result, corpus_result = (
            benchmark.run_peer_module(_PEER_MODULE, model=model_path, texts=path)
            for path in (paths["one"], str(benchmark.write_tokenized_corpus(corpus)))
        )
        yield {
            "classifier": "fastText",
            "accuracy": scores.output["accuracy"],
            "one text, process s": single_text_result.seconds,
            "one text, MB": single_text_result.peak_mb,
            "one text, warm ms": 1000 * single_text_result.output["seconds"],
            "corpus, process s": corpus_result.seconds,
        }


SUITES = {
    "sentiment": measure_accuracy,
    "few_labels": measure_few_labels,
    "uneven": measure_uneven_classes,
    "uses": measure_diagnostics,
    "prediction": measure_prediction,
}
