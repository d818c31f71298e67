"""Tests both pages in Chromium, with a mouse at desktop width and touch at phone width, and briefly in Firefox."""

import contextlib
import csv
import io
import itertools
import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from marionette_driver import By, Wait
from marionette_driver.marionette import Marionette
from page_samples import (
    FORMULA_TEXTS,
    REPEATED_TEXT,
    get_shown_texts,
    make_review_table,
    make_topic_vectors,
    parse_page_content,
    render_page,
)
from playwright.sync_api import expect, sync_playwright
from samples import INJECTION_STRINGS, TOPIC_WORDS

import kw2v
from kw2v.report import texts_page
from kw2v.report.words_page import render_words_page

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FIREFOX = next(filter(None, map(shutil.which, ["firefox-esr", "firefox"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")

DEVICES = {
    "desktop": {"viewport": {"width": 1366, "height": 650}},
    "phone": {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True},
}
WORDS = [
    *"north korea u.s ukraine china iraq king man woman oil spill 电 话".split(),
    *INJECTION_STRINGS,
    *(f"word{index}" for index in range(6000)),  # Exceeds the map's limit of 5,000 words.
]
TABLE = make_review_table()


@pytest.fixture(scope="module")
def chromium():
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=CHROMIUM) as browser:
        yield browser


@pytest.fixture(scope="module")
def vectors():
    generator = np.random.default_rng(0)
    cluster_centers = generator.normal(size=(80, 12))[generator.integers(80, size=len(WORDS))]
    return kw2v.WordVectors(WORDS, cluster_centers + generator.normal(0, 0.3, cluster_centers.shape))


@pytest.fixture(scope="module")
def words_path(vectors, tmp_path_factory):
    return kw2v.write_report(vectors, tmp_path_factory.mktemp("words") / "words.html")


@pytest.fixture(scope="module")
def index():
    return kw2v.DocumentIndex(make_topic_vectors(), TABLE, column="review")


@pytest.fixture(scope="module")
def topics(index):
    return index.topics(4)


def write_texts_page(path, index, topics):
    path.write_bytes(render_page(index, topics))
    return path


@pytest.fixture(scope="module")
def texts_path(index, topics, tmp_path_factory):
    return write_texts_page(tmp_path_factory.mktemp("texts") / "texts.html", index, topics)


@contextlib.contextmanager
def open_page(browser, path, device="desktop"):
    """Yield the loaded page, and then assert that it logged no error and requested no URL."""
    errors = []
    with browser.new_context(**DEVICES[device]) as context:
        page = context.new_page()
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", errors.append)
        page.on(
            "request", lambda request: request.url.startswith(("file:", "data:", "blob:")) or errors.append(request.url)
        )
        page.goto(path.as_uri())
        page.wait_for_selector(".labels span")
        yield page
        assert page.evaluate("window.hacked") is None
    assert errors == []


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(scope="module")
def shared_words_page(chromium, words_path, device):
    with open_page(chromium, words_path, device) as page:
        yield page


@pytest.fixture(scope="module")
def shared_texts_page(chromium, texts_path, device):
    with open_page(chromium, texts_path, device) as page:
        yield page


def reset_page(page):
    page.evaluate("history.pushState(null, '', '#'); dispatchEvent(new PopStateEvent('popstate')); scrollTo(0, 0)")
    wait_for_frames(page)
    return page


@pytest.fixture
def words_tab(shared_words_page):
    return reset_page(shared_words_page)


@pytest.fixture
def texts_tab(shared_texts_page):
    return reset_page(shared_texts_page)


def is_phone(page):
    return page.viewport_size == DEVICES["phone"]["viewport"]


def wait_for_frames(page):
    page.evaluate("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")


def activate_element(locator):
    (locator.tap if is_phone(locator.page) else locator.click)()


def activate_position(page, x, y):
    page.wait_for_timeout(320)  # Bokeh reads a second tap within 300 ms as a double tap.
    (page.touchscreen.tap if is_phone(page) else page.mouse.click)(x, y)


def get_map_box(page):
    page.locator("#map").evaluate("(map) => map.scrollIntoView({ block: 'center' })")
    wait_for_frames(page)
    return page.locator("#map").bounding_box()


def get_zoom(page):
    wait_for_frames(page)
    return float(page.get_attribute("#map", "data-zoom"))


def perform_touch_drag(page, start_points, end_points):
    session = page.context.new_cdp_session(page)
    for step, points in enumerate(np.linspace(start_points, end_points, 6).tolist()):
        touch_points = [{"x": x, "y": y} for x, y in points]
        session.send(
            "Input.dispatchTouchEvent", {"type": "touchMove" if step else "touchStart", "touchPoints": touch_points}
        )
        wait_for_frames(page)
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    session.detach()


def get_listed_words(page):
    return page.locator("#neighbours td:first-child").all_text_contents()


def find_similar_words(vectors, *query):
    return [word for word, _ in vectors.most_similar(*query)]


def download_rows(page):
    with page.expect_download() as download:
        activate_element(page.locator("#download"))
    return list(csv.DictReader(io.StringIO(download.value.path().read_bytes().decode("utf-8-sig"), newline="")))


def assert_listed_rows(page, mask):
    expect(page.locator("#count")).to_have_text(f"{mask.sum()} texts")
    assert sorted(int(row["row"]) for row in download_rows(page)) == np.flatnonzero(mask).tolist()


def test_word_search_equals_most_similar(words_tab, vectors):
    for query in ("north korea", "U.S.", "电话", "word5900", INJECTION_STRINGS[0]):
        words_tab.fill("#search", query)
        assert get_listed_words(words_tab) == find_similar_words(vectors, query)
    for query in ("king - man + woman", "king -man +woman", "King-man+woman"):
        words_tab.fill("#search", query)
        assert get_listed_words(words_tab) == find_similar_words(vectors, ["king", "woman"], ["man"])
        assert "king − man + woman" in words_tab.inner_text("#status")


def test_suggestions_are_close_spellings_that_keep_the_other_words(words_tab, vectors):
    for query, expected in {"iarq": ["iraq"], "ukrane": ["ukraine"], "電話": [], "1234567890": []}.items():
        words_tab.fill("#search", query)
        assert get_listed_words(words_tab) == expected
    assert "“1234567890” is not" in words_tab.inner_text("#status")
    words_tab.fill("#search", "oil spil - man")
    activate_element(words_tab.locator("#neighbours button").first)
    expect(words_tab.locator("#search")).to_have_value("oil spill − man")


def test_back_returns_to_the_previous_query_and_focus_stays_visible(words_tab, vectors):
    words_tab.focus("#search")
    for query in ("Ukraine", "China"):
        words_tab.keyboard.press("ControlOrMeta+a")
        words_tab.keyboard.type(f"{query}\n")
    words_tab.go_back()
    expect(words_tab.locator("#search")).to_have_value("Ukraine")
    assert get_listed_words(words_tab) == find_similar_words(vectors, "ukraine")
    words_tab.keyboard.press("Tab")
    words_tab.keyboard.press("Enter")
    expect(words_tab.locator("#search")).to_have_value(find_similar_words(vectors, "ukraine")[0])
    expect(words_tab.locator("#neighbours button:focus-visible")).to_have_css("outline-style", "solid")


def test_every_neighbour_has_its_own_clickable_label(words_tab, vectors):
    for query in ("oil spill", "ukraine", "word17 word4000", "word5900"):
        words_tab.fill("#search", query)
        map_box = get_map_box(words_tab)
        labels = words_tab.locator(".labels span.pinned")
        assert set(labels.all_text_contents()) == {*query.split(), *find_similar_words(vectors, query)}
        boxes = words_tab.locator(".labels span").evaluate_all(
            "(elements) => elements.map((label) => label.getBoundingClientRect().toJSON())"
        )
        assert all(map_box["x"] <= box["left"] and box["right"] <= map_box["x"] + map_box["width"] for box in boxes)
        for first, second in itertools.combinations(boxes, 2):
            overlaps_in_x = first["left"] < second["right"] and second["left"] < first["right"]
            assert not (overlaps_in_x and first["top"] < second["bottom"] and second["top"] < first["bottom"])
    rare_word = next(word for word in get_listed_words(words_tab) if WORDS.index(word) >= 5000)
    label_box = labels.get_by_text(rare_word, exact=True).bounding_box()
    # The offset is the center of the label's dot marker.
    activate_position(words_tab, label_box["x"] + 7, label_box["y"] + 9)
    expect(words_tab.locator("#search")).to_have_value(rare_word)


def test_wheel_pinch_and_keys_change_the_zoom(words_tab):
    box = get_map_box(words_tab)
    x = box["x"] + box["width"] / 2
    y = box["y"] + box["height"] / 2
    if is_phone(words_tab):
        perform_touch_drag(words_tab, [(x - 30, y), (x + 30, y)], [(x - 90, y), (x + 90, y)])
        assert get_zoom(words_tab) == pytest.approx(3, rel=0.05)
    else:
        words_tab.mouse.move(x, y)
        words_tab.mouse.wheel(0, -10)
        expect(words_tab.locator("#map")).not_to_have_attribute("data-zoom", "1.000")
        small_zoom = get_zoom(words_tab)
        assert 1 < small_zoom < 1.05
        words_tab.mouse.wheel(0, -200)
        expect(words_tab.locator("#map")).not_to_have_attribute("data-zoom", f"{small_zoom:.3f}")
        assert get_zoom(words_tab) > 1.4
    words_tab.press("#map", "0")
    words_tab.press("#map", "+")
    assert get_zoom(words_tab) == pytest.approx(1.6)
    activate_element(words_tab.get_by_role("button", name="All", exact=True))
    assert get_zoom(words_tab) == 1
    if is_phone(words_tab):
        scroll_position = words_tab.evaluate("scrollY")
        perform_touch_drag(words_tab, [(x, y + 100)], [(x, y - 100)])
        assert words_tab.evaluate("scrollY") > scroll_position + 100


def test_pages_fit_the_screen(words_tab, texts_tab):
    expect(words_tab.locator("#search")).to_be_in_viewport()
    expect(texts_tab.locator("#topics button").first).to_be_in_viewport()
    if not is_phone(texts_tab):
        expect(texts_tab.locator("#texts li").nth(3)).to_be_in_viewport(ratio=1)
    for page in (words_tab, texts_tab):
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_words_page_shows_the_summary_and_a_failed_training(chromium, model_directory, tmp_path):
    metadata = json.loads((model_directory / "kw2v.json").read_text("utf-8")) | {"losses": [0.6931] * 5}
    (tmp_path / "page.html").write_bytes(render_words_page(kw2v.load(model_directory), "failed", metadata))
    with open_page(chromium, tmp_path / "page.html") as page:
        expect(page.locator("#warning")).to_contain_text("Nothing was learned")
        expect(page.locator("#corpus")).to_contain_text("1,200 documents")
        expect(page.locator("#settings")).to_contain_text("--epochs")
        expect(page.locator("#loss canvas").first).to_be_visible()


def test_topic_period_value_and_keyword_filters_combine(texts_tab, topics):
    assert texts_tab.locator("#topics b").all_text_contents() == [*topics.names, "Fit no topic"]
    activate_element(texts_tab.locator("#topics button").nth(1))
    expect(texts_tab.locator("#count")).to_be_in_viewport()
    mask = topics.labels == 1
    assert_listed_rows(texts_tab, mask)

    activate_element(texts_tab.locator("#timeline button").nth(2))
    mask = mask & TABLE["date"].str.startswith("2024-03")
    assert_listed_rows(texts_tab, mask)
    value_counts = texts_tab.locator("#values meter").evaluate_all("(elements) => elements.map((meter) => meter.value)")
    assert value_counts == [np.sum(mask & (TABLE["rating"] == rating)) for rating in range(1, 6)]

    texts_tab.fill("[name=to]", "2024-09-17")
    activate_element(texts_tab.locator("#values button").first)
    texts_tab.select_option("[name=column1]", label="<b>south")
    mask = (topics.labels == 1) & TABLE["date"].between("2024-03-01", "2024-09-17")
    mask &= (TABLE["rating"] == 1) & (TABLE["<i>shop"] == "<b>south")
    assert_listed_rows(texts_tab, mask)

    activate_element(texts_tab.locator("#clear"))
    texts_tab.fill("#search", 'CAFE "bread butter"')
    assert_listed_rows(texts_tab, TABLE["review"].str.contains("café") & TABLE["review"].str.contains("bread butter"))
    assert set(texts_tab.locator("#texts mark").all_text_contents()) == {"café", "bread butter"}
    texts_tab.fill("#search", "ain")  # A suffix of "rain", which must not match.
    expect(texts_tab.locator("#count")).to_have_text("0 texts")


def test_a_crosstab_cell_shows_its_fraction_of_the_topic_and_lists_its_texts(texts_tab, topics):
    is_in_topic = topics.labels == 1
    mask = is_in_topic & (TABLE["rating"] == 1)
    cell = texts_tab.locator("#crosstab tbody tr").nth(1).locator("button").first
    expect(cell).to_have_text(f"{mask.sum() / is_in_topic.sum():.0%} ({mask.sum()})")
    activate_element(cell)
    expect(texts_tab.locator("#count")).to_have_text(f"{mask.sum()} texts")


def test_only_the_growing_topic_is_marked_as_rising(texts_tab, topics):
    is_rising = ["▲" in text for text in texts_tab.locator("#topics .trend").all_text_contents()]
    assert is_rising == ["profit" in words or "bank" in words for words in [*topics.summary["words"], []]]
    assert sum(is_rising) == 1


def test_a_point_and_a_duplicate_group_list_their_texts(texts_tab, texts_path):
    content = parse_page_content(texts_path.read_bytes())
    points = np.column_stack([content["map"]["xs"], content["map"]["ys"]])
    point = points[:, 1].argmin()  # The lowest point, which no label covers.
    box = get_map_box(texts_tab)
    x, y = (points[point] + 0.05) / 1.1  # The full view has a margin of 0.05.
    activate_position(texts_tab, box["x"] + 1 + x * (box["width"] - 2), box["y"] + 1 + (1 - y) * (box["height"] - 2))
    expect(texts_tab.locator("#count")).to_contain_text("The selected text")
    listed_texts = texts_tab.locator("#texts li > p:first-child")
    assert content["rows"]["texts"][content["map"]["rows"][point]] in listed_texts.all_text_contents()[:3]

    activate_element(texts_tab.locator("#duplicates button").first)
    expect(listed_texts).to_have_text([REPEATED_TEXT] * 7)
    texts_tab.select_option("[name=order]", "newest")
    expect(listed_texts).to_have_text([REPEATED_TEXT] * 7)
    texts_tab.go_back()
    texts_tab.go_back()
    expect(texts_tab.locator("#count")).to_contain_text("The selected text")


def test_texts_page_works_by_keyboard(texts_tab, topics):
    texts_tab.press("nav a[href='#topics-section']", "Enter")
    for key in ("Tab", "Tab", "ArrowDown", "ArrowUp", "Enter"):
        texts_tab.keyboard.press(key)
    expect(texts_tab.locator("#topics button").first).to_have_attribute("aria-pressed", "true")
    expect(texts_tab.locator(":focus-visible")).to_be_in_viewport()
    for container in ("#topics", "#values", "#crosstab", "#duplicates", "#timeline"):
        expect(texts_tab.locator(f"{container} button:not([tabindex='-1'])")).to_have_count(1)
    texts_tab.focus("#clear")
    for key in ("Shift+Tab", "ArrowRight", "Enter"):
        texts_tab.keyboard.press(key)
    expected_count = np.sum((topics.labels == 0) & TABLE["date"].str.startswith("2024-02"))
    expect(texts_tab.locator("#count")).to_have_text(f"{expected_count} texts")


def test_user_text_is_escaped_in_the_page_and_the_download(texts_tab):
    texts_tab.select_option("[name=order]", "file")
    assert texts_tab.locator("#texts li > p:first-child").all_text_contents() == get_shown_texts(TABLE)[:30].tolist()
    assert texts_tab.locator("#texts b, #filters i, #filters b, h1 b, #crosstab b").count() == 0
    activate_element(texts_tab.locator("#more"))
    expect(texts_tab.locator("#texts li")).to_have_count(60)
    rows = download_rows(texts_tab)
    assert list(rows[0]) == ["row", "review", "date", "rating", "<i>shop", "topic"]
    assert [row["review"] for row in rows] == [
        f"'{text}" if text in FORMULA_TEXTS else text for text in get_shown_texts(TABLE)
    ]
    assert [(row["date"], int(row["rating"])) for row in rows] == list(zip(TABLE["date"], TABLE["rating"], strict=True))


def make_dated_texts(topic_ids, dates):
    generator = np.random.default_rng(0)
    texts = [" ".join(generator.choice(TOPIC_WORDS[topic], 6)) for topic in topic_ids]
    return pd.DataFrame({"date": np.asarray(dates).astype(str), "review": texts})


def get_topic_texts(page, selector):
    return page.locator(f"#topics {selector}").all_text_contents()


def test_a_topic_that_grows_with_the_volume_is_the_only_one_marked(chromium, tmp_path):
    # Topic 0 grows fourfold in the last two months. Topic 1 has all 8 texts of January, and April and May are empty.
    months = {1: [0, 8, 0, 0], 2: [1, 3, 3, 3], 3: [1, 4, 4, 4], 6: [3, 9, 9, 9], 7: [30, 90, 90, 90]}
    months |= {8: [30, 90, 90, 90], 9: [80, 40, 40, 40], 10: [100, 50, 50, 50]}
    topic_ids = np.concatenate([np.repeat(range(4), counts) for counts in months.values()])
    starts = np.repeat(np.array([f"2024-{month:02}" for month in months], "M8[D]"), list(map(sum, months.values())))
    table = make_dated_texts(topic_ids, starts + np.random.default_rng(0).integers(28, size=len(starts)))
    index = kw2v.DocumentIndex(make_topic_vectors(), table, column="review")
    topics = index.topics(4, period="month")
    growing_name, early_name = (topics.names[topics.labels[topic_ids == topic][0]] for topic in (0, 1))
    with open_page(chromium, write_texts_page(tmp_path / "growth.html", index, topics)) as page:
        page.select_option("[name=sort]", "growth")
        assert get_topic_texts(page, "b")[0] == growing_name
        assert [text[0] in "▲▼" and text[0] for text in get_topic_texts(page, ".change")] == ["▲", False, False, False]
        sizes = re.findall(r"(\d+) texts", page.inner_text("#changes-note"))
        assert list(map(int, sizes)) == pytest.approx([len(table) / 3] * 2, rel=0.03)
        assert page.get_attribute("#topics path >> nth=0", "d").count("M") == 1  # Only July to October are drawn.

        page.select_option("[name=topic]", label=early_name)
        expect(page.locator("#timeline-note")).to_contain_text("Peak: 2024-07, 30% (90 of 300 texts)")
        expect(page.locator("#timeline button").nth(3)).to_have_attribute("aria-label", "2024-04: no texts")
        page.fill("[name=to]", "2024-08-31")
        expect(page.locator("#changes-note")).to_contain_text("2024-08-28).")
        expect(page.locator("#topics .marked")).to_have_count(0)


def test_two_months_with_a_rename_a_merge_and_a_new_subject(chromium, cli, tmp_path):
    days = np.arange(240) % 30
    make_dated_texts(np.arange(240) % 4, np.datetime64("2024-05-01") + days).to_csv("may.csv", index=False)
    june = make_dated_texts(np.repeat(range(4), [120, 30, 30, 60]), np.datetime64("2024-06-01") + days)
    june.loc[210:, "review"] = [f"the app crashes at {screen}" for screen in ("login", "checkout", "launch")] * 10
    june.to_csv("june.csv", index=False)
    assert cli("explore", "may.csv", "--count", 4, "-o", "may", "--dim", 16, "--threads", 1).exit_status == 0
    names = pd.read_csv("may/topics.csv")
    new_names = ["Grew", "Merged", "merged ", "Other"]
    names["name"] = [
        next(new for new, words in zip(new_names, TOPIC_WORDS, strict=True) if name.split(", ")[0].split()[0] in words)
        for name in names["name"]
    ]
    names.sort_values("name").to_csv("may/topics.csv", index=False, sep=";", encoding="utf-8-sig")
    assert cli("explore", "june.csv", "--topics-from", "may", "-o", "june").exit_status == 0
    assert (tmp_path / "june/topics.csv").read_bytes() == (tmp_path / "may/topics.csv").read_bytes()
    with open_page(chromium, tmp_path / "june" / "texts.html") as page:
        changes = dict(zip(map(str.lower, get_topic_texts(page, "b")), get_topic_texts(page, ".trend"), strict=True))
        assert changes == {
            "grew": "▲ 25% (60) → 50% (120)",
            "merged": "50% (120) → 25% (60)",
            "other": "25% (60) → 13% (30)",
            "fit no topic": "",
        }
        expect(page.locator("#unmatched")).to_contain_text(re.compile(r"30 texts \(13%\) fit no saved.*app crashes"))
        page.locator("#unmatched button").first.click()
        assert_listed_rows(page, june.index >= 210)


def test_the_cleaned_text_is_shown_searched_and_downloaded(chromium, tmp_path):
    table = make_dated_texts(np.arange(40) % 4, np.datetime64("2024-05-01T09:30:00") + 50_000 * np.arange(40))
    table["title"], table["shop"], table["stars"] = "note", ["north", "south"] * 20, [1, 1, 5, 5] * 10
    table.loc[0, "review"] = "b'S&amp;P and Sainsbury\\xe2\\x80\\x99s'"
    table.loc[1, "review"] = "it\x92s\x07 fine<br />" + "rain " * 300 + "needle " + "rain " * 300
    index = kw2v.DocumentIndex(make_topic_vectors(), table, column=["title", "review"])
    with open_page(chromium, write_texts_page(tmp_path / "cleaned.html", index, index.topics(4))) as page:
        page.fill("#search", "needle")
        expect(page.locator("#texts mark")).to_have_text("needle")
        expect(page.locator("#texts li")).to_contain_text(re.compile(r"note · it’s +fine rain.*Read all"))
        page.fill("#search", "S&P Sainsbury's")
        assert get_topic_texts(page, ".excerpt") == ["note · S&P and Sainsbury’s"]
        expect(page.locator("#topics button").first).to_contain_text("S&P")
        page.select_option("[name=column0]", label="north")
        page.select_option("[name=by]", "1")
        page.reload()
        expect(page.locator("#crosstab caption")).to_contain_text("stars")
        with page.expect_download() as download:
            (row,) = download_rows(page)
        assert download.value.suggested_filename == "b-reviews-shop-north-S-P-Sainsbury-s.csv"
        assert (row["title"], row["review"], row["date"]) == ("note", "S&P and Sainsbury’s", "2024-05-01 09:30:00")


def test_counts_of_a_sampled_page_cover_all_rows(chromium, index, topics, tmp_path, monkeypatch):
    monkeypatch.setattr(texts_page, "MAX_EMBEDDED_ROWS", 100)
    with open_page(chromium, write_texts_page(tmp_path / "sample.html", index, topics)) as page:
        expect(page.locator("#sample-warning")).to_contain_text("100 of the 600")
        page.locator("#topics button").first.click()
        page.locator("#timeline button").last.click()
        page.locator("#values button").first.click()
        mask = (topics.labels == 0) & TABLE["date"].str.startswith("2024-12") & (TABLE["rating"] == 1)
        rows = download_rows(page)
        assert mask[[int(row["row"]) for row in rows]].all()
        expect(page.locator("#count")).to_have_text(f"{mask.sum()} texts, of which the sample has {len(rows)}")
        page.fill("#search", "bank")
        expect(page.locator("#count")).to_contain_text("in the sample")


def test_a_short_list_of_texts_has_no_time_or_breakdown_section(chromium, tmp_path):
    index = kw2v.DocumentIndex(make_topic_vectors(), TABLE["review"][-30:].tolist())
    with open_page(chromium, write_texts_page(tmp_path / "short.html", index, index.topics())) as page:
        expect(page.locator("nav a:visible")).to_have_text(["Topics", "Map", "Texts"])
        expect(page.locator("#timeline")).to_be_hidden()
        assert_listed_rows(page, np.ones(30, bool))


@pytest.fixture
def firefox(tmp_path):
    """Start the system's Firefox through Marionette. Playwright supports only its own Firefox build."""
    driver = Marionette(bin=FIREFOX, app="fxdesktop", port=0, headless=True, gecko_log=tmp_path, workspace=tmp_path)
    with contextlib.ExitStack() as stack:
        stack.callback(driver.cleanup)
        driver.start_session()
        driver.timeout.implicit = 30
        yield driver


@pytest.mark.skipif(FIREFOX is None, reason="needs Firefox on PATH")
def test_main_paths_in_firefox(firefox, words_path, texts_path, vectors, topics):
    def find_element(selector):
        return firefox.find_element(By.CSS_SELECTOR, selector)

    firefox.navigate(words_path.as_uri())
    find_element(".labels span")
    find_element("#search").send_keys("U.S.")
    neighbours = find_similar_words(vectors, "u.s")
    assert [button.text for button in firefox.find_elements(By.CSS_SELECTOR, "#neighbours button")] == neighbours
    label = find_element(".labels span.pinned:not(.query)").rect
    mouse = firefox.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
    mouse.pointer_move(int(label["x"]) + 7, int(label["y"]) + 9).click().perform()
    Wait(firefox, timeout=30).until(lambda _: find_element("#search").get_property("value") == neighbours[0])

    firefox.navigate(texts_path.as_uri())
    find_element("#topics button").click()
    find_element("#search").send_keys("bank")
    expected_count = np.sum((topics.labels == 0) & TABLE["review"].str.contains("bank"))
    assert find_element("#count").text == f"{expected_count} texts"
    assert find_element("#texts mark").text == "bank"
