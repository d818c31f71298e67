"""Topics, their names and their trends."""

import numpy as np
import pandas as pd
import pytest
from samples import TOPIC_WORDS, make_topic_texts

import kw2v
from kw2v.arrays import to_string_array
from kw2v.documents.keywords import build_names, select_keywords
from kw2v.documents.periods import assign_periods

TEXTS = make_topic_texts(400, seed=5)
TOPICS = [max(range(4), key=lambda topic: sum(word in TOPIC_WORDS[topic] for word in text.split())) for text in TEXTS]
UNRELATED_VECTORS = kw2v.WordVectors(["zzz", "yyy"], np.eye(2, dtype=np.float32))


def test_command_finds_the_synthetic_topics_with_names_and_trends(cli, model_directory, tmp_path):
    dates = pd.date_range("2020-01-01", periods=400).strftime("%Y-%m-%d")
    texts = [f"{text} und der" for text in TEXTS[:-1]] + [""]
    pd.DataFrame({"Date": dates, "News": texts, "topic": "old"}).to_csv("news.csv", index=False)
    arguments = "topics", model_directory, "news.csv", "--count", 4, "-o", "topics.csv"
    result = cli(*arguments, "--trends", "trends.csv", "--picture", "shares.png", "--json").parse_json()
    rows = pd.read_csv("topics.csv")
    assert list(rows) == ["Date", "News", "topic_input", "topic", "topic_name"]
    assert pd.crosstab(rows["topic"], np.array(TOPICS)).max(axis=1).sum() > 390
    assert (result["rows_without_topic"], rows["topic"].isna().tolist()[-2:]) == (1, [False, True])
    assert sorted(sorted(topic["words"]) for topic in result["topics"]) == sorted(map(sorted, TOPIC_WORDS))
    assert dict(rows.groupby("topic")["topic_name"].first()) == {
        topic["topic"]: topic["name"] for topic in result["topics"]
    }
    assert {path.name for path in tmp_path.iterdir()} == {"news.csv", "topics.csv", "trends.csv", "shares.png"}

    trends = pd.read_csv("trends.csv")
    march = trends[trends["period"] == "2020-03"]
    expected_counts = rows[rows["Date"].str.startswith("2020-03")]["topic"].value_counts().sort_index()
    assert march["count"].tolist() == expected_counts.tolist()
    np.testing.assert_allclose(march["share"], expected_counts / 31)
    assert trends["count"].sum() == 399
    cli(*arguments).assert_error("--overwrite")
    cli(*arguments, "--overwrite", "--trends", "topics.csv").assert_error("Two outputs")
    assert cli(*arguments, "--overwrite").stdout.split()[:2] == ["topic", "rows"]


@pytest.mark.parametrize(
    ("templates", "content_words"),
    [
        (
            ["les {} sont là car ils ont aussi des {}", "nous avons une {} et c'est la {} qu'il a"],
            ["wagons guichets trains billets", "douche chambre couette serviette"],
        ),
        (
            ["они уже там потому что {} и {}", "мы тоже здесь но без {} или {}"],
            ["поезда вагоны билеты вокзалы", "подушки одеяла кровати полотенца"],
        ),
        (["我们的{}是{}了", "因为{}和{}吗"], ["火车 车站 铁路 车票", "米饭 面条 饺子 包子"]),
        (["{}และ{}ของเรา", "เพราะ{}กับ{}"], ["รถไฟ สถานี ชานชาลา", "ข้าวผัด ต้มยำ ส้มตำ"]),
        (
            ["{}と{}が遅れています", "{}がおいしかったです。{}をいただきました"],
            ["電車 新幹線 地下鉄", "うどん そば おにぎり"],
        ),
    ],
    ids=["French", "Russian", "Chinese", "Thai", "Japanese"],
)
def test_names_have_no_function_words_even_if_each_topic_has_its_own(templates, content_words):
    rng = np.random.default_rng(0)
    texts = [
        template.format(*rng.choice(words.split(), 2, replace=False))
        for template, words in zip(templates, content_words, strict=True)
        for _ in range(30)
    ]
    topics = kw2v.DocumentIndex(UNRELATED_VECTORS, texts).topics(2)
    assert set(topics.labels[:30]).isdisjoint(topics.labels[30:])
    for row, words in zip((0, 30), content_words, strict=True):
        assert set(topics.names[topics.labels[row]].split(", ")) <= set(words.split())


@pytest.mark.parametrize(
    ("column", "values"),
    [("Year", list(range(2018, 2024))), ("date", [f"2024-0{month}" for month in range(3, 9)])],
)
def test_years_and_months_are_dates(fitted_model, column, values):
    topics = kw2v.DocumentIndex(fitted_model, pd.DataFrame({column: values * 8, "text": TEXTS[:48]})).topics()
    assert topics.periods.names == list(map(str, values))
    assert topics.counts_over_time.sum(axis=1).tolist() == [8] * 6
    np.testing.assert_allclose(topics.over_time.sum(axis=1), 1)


def test_periods_include_empty_ones_but_not_all_before_an_outlying_date():
    dates = np.repeat(np.array(["2024-01-31", "2024-04-01", "NaT"], "datetime64[s]"), [3, 2, 1])
    periods = assign_periods(dates, "month")
    assert periods.names == ["2024-01", "2024-02", "2024-03", "2024-04"]
    assert periods.row_periods.tolist() == [0, 0, 0, 3, 3, -1]
    assert periods.ends.astype(str).tolist() == ["2024-01-31", "2024-02-29", "2024-03-31", "2024-04-30"]
    assert assign_periods(dates, "quarter").names == ["2024 Q1", "2024 Q2"]
    assert len(assign_periods(np.append(dates, np.datetime64("1900-01-01")), "day").names) < 200


def test_filters_select_the_rows_of_the_topics_and_keep_their_numbers(fitted_model):
    frame = pd.DataFrame({"date": ["2024-01-15", "2024-03-15", "2024-05-15"] * 40, "text": TEXTS[:120]})
    frame["kind"] = ["complaint", "praise"] * 60
    index = kw2v.DocumentIndex(fitted_model, frame)
    topics = index.topics(4, where={"kind": "Complaint"}, until="2024-03", period="month")
    assert topics.rows.index.tolist() == frame.query("kind == 'complaint' and date < '2024-04'").index.tolist()
    assert topics.summary["text"].tolist() == frame["text"][topics.summary["row"]].tolist()
    assert topics.counts_over_time.sum(axis=1).tolist() == [20, 0, 20]
    assert topics.over_time.iloc[1].isna().all()


def select_topic_keywords(*topic_texts):
    return select_keywords(list(map(to_string_array, topic_texts)), UNRELATED_VECTORS.vocabulary)


def test_keywords_are_phrases_without_filler_or_second_forms():
    endings = ["again", "today", "here", "now", "still", "too"]
    shopping = [f"gonna get toilet paper {ending}. Paper, online" for ending in endings]
    protests = [f"{word} {ending}" for word in ("protest", "protests", "protesters") for ending in endings]
    keywords = select_topic_keywords(shopping, protests)
    assert sorted(keywords[0]) == ["online", "toilet paper"]
    assert len(keywords[1]) == 1
    assert keywords[1][0].startswith("protest")


def test_a_repeated_text_counts_once():
    texts = [f"the {verb} kettle" for verb in ("red", "blue", "loud")] + ["a plumber with a trombone"] * 20
    assert select_topic_keywords(texts, ["rain falls", "rain stops"]) == [["kettle"], ["rain"]]


def test_names_share_at_most_one_keyword_and_are_distinct():
    keywords = [["card", "fee", "atm"], ["cards", "fees", "abroad", "rate"], ["card"], ["card"], []]
    assert build_names(keywords) == ["card, fee, atm", "cards, abroad, rate", "card", "card (topic 3)", "(topic 4)"]


def test_handles_and_links_do_not_affect_topics():
    texts = [f"@{'ab'[row % 2] * 15} {text} https://example.com/{'xy'[row % 2] * 30}" for row, text in enumerate(TEXTS)]
    labels = [kw2v.DocumentIndex(UNRELATED_VECTORS, corpus[:80]).topics(4).labels for corpus in (texts, TEXTS)]
    np.testing.assert_array_equal(*labels)


def test_ambiguous_dates_give_no_trends_until_their_order_is_stated(fitted_model):
    frame = pd.DataFrame({"date": ["01/02/2024", "01/03/2024"] * 20, "text": TEXTS[:40]})
    with pytest.warns(UserWarning, match="day_first"):
        assert kw2v.DocumentIndex(fitted_model, frame).topics().over_time is None
    assert kw2v.DocumentIndex(fitted_model, frame, day_first=True).topics().over_time.index.month.tolist() == [2, 3]


@pytest.mark.parametrize("texts", [["the storm"], ["the storm"] * 50, ["...", "?"]])
def test_identical_texts_have_no_topics(fitted_model, texts):
    with pytest.raises(kw2v.Kw2vError, match="two different texts"):
        kw2v.DocumentIndex(fitted_model, texts).topics()
