import inspect
import json
import shutil

import keras
import numpy as np
import pandas as pd
import pytest
from samples import REPOSITORY_ROOT, make_prices
from sklearn.base import clone

import kw2v
from kw2v.forecast.evaluation import score_predictions
from kw2v.forecast.features import compute_targets, make_windows

FIXTURES = REPOSITORY_ROOT / "tests/fixtures"
HEADLINE_VECTORS = kw2v.WordVectors(["soars", "sinks", "stock"], [[1, 0, 0], [-1, 0, 0], [0, 1, 0]])


def make_predictive_news(prices, lead_days):
    """Return a headline for each date that states the direction of the price `lead_days` later."""
    targets = (prices["Close"].diff() > 0).shift(-lead_days, fill_value=False)
    return pd.DataFrame({"Date": prices["Date"], "News": np.where(targets, "the stock soars", "the stock sinks")})


def test_make_windows_and_compute_targets_match_expected_values():
    features = np.arange(24).reshape(6, 4)
    np.testing.assert_array_equal(make_windows(features, window=2), [features[start : start + 2] for start in range(5)])
    assert compute_targets(np.array([5.0, 6, 4, 4, 7, 3]))[2:].tolist() == [False, False, True, False]


@pytest.mark.parametrize("vectors", [HEADLINE_VECTORS, None], ids=["given", "trained"])
def test_later_prices_and_headlines_change_no_earlier_prediction(vectors):
    prices = make_prices(200)
    news = make_predictive_news(prices, 2)
    changed_prices = prices.copy()
    changed_prices.iloc[130:, 1:] = (make_prices(200, seed=9).iloc[130:, 1:] * 3).to_numpy()
    changed_news = news.copy()
    changed_news.loc[129:, "News"] = "new words while the stock soars"
    forecaster = kw2v.DirectionForecaster(architecture="rnn", window=5, epochs=2, vectors=vectors, price="Close")
    original = forecaster.walk_forward(prices, news=news, folds=2)["probability"]
    changed = forecaster.walk_forward(changed_prices, news=changed_news, folds=2)["probability"]
    last_equal_day = prices["Date"][130]
    pd.testing.assert_series_equal(original[:last_equal_day], changed[:last_equal_day], check_exact=True)
    assert (original[last_equal_day:] != changed[last_equal_day:])[1:].all()


@pytest.mark.parametrize("architecture", ["lstm", "rnn"])
def test_autocorrelated_returns_are_learned(architecture):
    returns = np.random.default_rng(0).normal(0, 0.01, 900)
    for day in range(2, len(returns)):
        returns[day] -= 0.9 * returns[day - 2]
    forecaster = kw2v.DirectionForecaster(architecture=architecture, window=4, epochs=25)
    scores = score_predictions(forecaster.walk_forward(make_prices(returns=returns), folds=1))
    assert scores["accuracy"] > 0.75
    assert scores["beats_baselines"]


@pytest.mark.parametrize(
    ("pre_close_offset", "post_close_offset", "zone", "vectors"),
    [("-1D", "0D", None, None), ("-8h", "10h", "America/New_York", HEADLINE_VECTORS)],
    ids=["dates without a time, and trained vectors", "a publisher in another zone than the market"],
)
def test_headlines_before_the_close_are_learned_and_later_ones_do_not_leak(
    pre_close_offset, post_close_offset, zone, vectors
):
    """Each headline states the next day's direction. The antonyms share their contexts, and texts repeat."""
    prices = make_prices(800)
    news = make_predictive_news(prices, 1)
    news["News"] += np.random.default_rng(0).choice([" after the bell", " in early trading today"], len(news))
    targets = compute_targets(prices["Close"].to_numpy())

    def compute_test_accuracy(offset):
        shifted_news = news.assign(Date=(news["Date"] + pd.Timedelta(offset)).dt.tz_localize(zone))
        forecaster = kw2v.DirectionForecaster(epochs=15, vectors=vectors).fit(prices[:400], news=shifted_news)
        return np.mean(forecaster.predict(prices, news=shifted_news).iloc[-401:-1] == targets[-400:])

    assert compute_test_accuracy(pre_close_offset) > 0.95
    assert compute_test_accuracy(post_close_offset) == pytest.approx(0.5, abs=0.075)  # Three standard errors.


def test_the_command_learns_from_news_and_its_model_reloads(cli, tmp_path):
    prices = make_prices(500)
    prices.to_csv("prices.csv", index=False)
    make_predictive_news(prices, 2).to_csv("news.csv", index=False)
    kw2v.export(HEADLINE_VECTORS, "vectors.txt")
    command = ["forecast", "prices.csv", "--news", "news.csv"]
    summary = cli(
        *command, "--vectors", "vectors.txt", "--folds", 1, "--epochs", 25, "-o", "out", "--json"
    ).parse_json()
    assert summary["accuracy"] > 0.9 > summary["baseline_accuracy"]
    assert len(pd.read_csv("out/predictions.csv")) == summary["test_days"]
    assert (tmp_path / "out/forecast.png").is_file()
    shutil.move("out", "moved")
    (tmp_path / "vectors.txt").unlink()
    prediction = cli(*command, "--model", "moved", "--json").parse_json()
    assert prediction["next_day_probability"] == pytest.approx(summary["next_day_probability"], abs=1e-6)
    cli("forecast", "prices.csv", "--model", "moved").assert_error("--news")


def test_training_options_are_refused_with_a_saved_model(cli):
    options = {"--window": 10, "--price": "Open", "--column": "Low", "--sentiment": "s", "--folds": 4, "--output": "o"}
    result = cli("forecast", "--model", "model", "--overwrite", *(f"{name}={value}" for name, value in options.items()))
    result.assert_error("--model", "--overwrite", *options)
    assert result.exit_status == 2


def test_unknown_keywords_are_refused():
    with pytest.raises(TypeError, match="`windw`. Use `window`"):
        kw2v.train_forecast(make_prices(), windw=5)
    with pytest.raises(TypeError, match="'window'"):
        kw2v.forecast_next(FIXTURES / "format-2-forecast-rnn", make_prices(), window=5)
    with pytest.raises(TypeError, match="`group_by`"):
        kw2v.read_prices(make_prices(), group_by="Date")


def test_every_parameter_is_documented():
    forecaster_class = kw2v.DirectionForecaster
    methods = [getattr(forecaster_class, name) for name in "fit walk_forward predict_proba predict save load".split()]
    for function in [kw2v.train_forecast, kw2v.forecast_next, forecaster_class, *methods]:
        names = set(inspect.signature(function).parameters) - {"self"}
        assert [name for name in names if f"{name}: " not in function.__doc__] == []


def test_a_clone_has_its_own_nested_estimator():
    forecaster = kw2v.DirectionForecaster(window=3, vectors=kw2v.Word2Vec(dim=8))
    cloned = clone(forecaster).set_params(vectors__dim=5)
    assert (forecaster.vectors.dim, cloned.vectors.dim, cloned.window) == (8, 5, 3)


def test_the_keras_file_includes_the_scaling_of_custom_columns(tmp_path):
    prices = make_prices(100)
    forecaster = kw2v.DirectionForecaster(window=3, epochs=1, columns=["Volume", "Low"]).fit(prices)
    forecaster.save(tmp_path / "out")
    windows = make_windows(prices[["Volume", "Low"]].to_numpy(np.float32), 3)
    probabilities = keras.models.load_model(tmp_path / "out/model.keras")(windows)[:, 0]
    np.testing.assert_allclose(probabilities, forecaster.predict_proba(prices), atol=1e-5)


def test_too_few_days_and_one_class_are_refused(cli):
    make_prices(40).to_csv("short.csv", index=False)
    cli("forecast", "short.csv").assert_error("Too few days", "40")
    make_prices(returns=np.full(200, 0.01)).to_csv("rising.csv", index=False)
    cli("forecast", "rising.csv").assert_error("one class only")


def test_a_custom_price_column_is_saved_and_is_not_compared_with_the_open(tmp_path):
    prices = make_prices(100).assign(Adjusted=make_prices(100, seed=4)["Close"])
    forecaster = kw2v.DirectionForecaster(architecture="rnn", price="Adjusted", epochs=1).fit(prices)
    forecaster.save(tmp_path / "out")
    assert "open_to_close" not in forecaster.features_
    loaded = kw2v.DirectionForecaster.load(tmp_path / "out")
    pd.testing.assert_series_equal(loaded.predict_proba(prices.assign(Close=1.0)), forecaster.predict_proba(prices))


def test_the_price_parameter_applies_to_the_result_of_read_prices():
    prices = make_prices(100)
    forecaster = kw2v.DirectionForecaster(architecture="rnn", price="Low", epochs=1).fit(prices)
    pd.testing.assert_series_equal(forecaster.predict_proba(kw2v.read_prices(prices)), forecaster.predict_proba(prices))


def test_weekly_bars_are_scored_as_weeks(tmp_path):
    prices = make_prices(200).assign(Date=pd.date_range("2018-01-01", periods=200, freq="W-MON"))
    prices.to_csv(tmp_path / "weeks.csv", index=False)
    _, predictions, summary = kw2v.train_forecast(tmp_path / "weeks.csv", tmp_path / "out", epochs=1, folds=1)
    assert (summary["period"], summary["next_day"]) == ("week", "2021-11-01")
    assert summary["accuracy"] == ((predictions["probability"] > 0.5) == predictions["rose"]).mean()
    assert tmp_path.name not in (tmp_path / "out/kw2v.json").read_text()


def test_a_format_2_rnn_gives_unchanged_predictions():
    expected = json.loads((FIXTURES / "format-2-forecast-rnn-expected.json").read_text())["forecast"]
    forecaster = kw2v.DirectionForecaster.load(FIXTURES / "format-2-forecast-rnn")
    np.testing.assert_allclose(forecaster.predict_proba(FIXTURES / "format-1-days.csv"), expected, atol=1e-5)


def test_the_legacy_date_rule_is_preserved_by_save_and_reset_by_fit(tmp_path):
    days = FIXTURES / "format-1-days.csv"
    kw2v.DirectionForecaster.load(FIXTURES / "format-1-forecast").save(tmp_path / "copy")
    forecaster = kw2v.DirectionForecaster.load(tmp_path / "copy")
    expected = json.loads((FIXTURES / "format-1-expected.json").read_text("utf-8"))["forecast"]
    np.testing.assert_allclose(forecaster.predict_proba(days, news=days), expected, atol=1e-5)
    assert "train it again" in forecaster.assumptions_[0]
    prices = make_prices(100)
    forecaster.set_params(vectors=HEADLINE_VECTORS).fit(prices, news=make_predictive_news(prices, 1))
    assert "the next close" in forecaster.assumptions_[0]
