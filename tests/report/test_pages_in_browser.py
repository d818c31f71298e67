"""Tests both pages in Chromium, with a mouse at desktop width and touch at phone width, and briefly in Firefox."""

import contextlib
import csv
import io
import itertools
import json
import shutil

import numpy as np
import pytest
from marionette_driver import By, Wait
from marionette_driver.marionette import Marionette
from page_samples import FORMULA_TEXTS, REPEATED_TEXT, make_review_table, make_topic_vectors, parse_page_content
from playwright.sync_api import expect, sync_playwright
from samples import INJECTION_STRINGS

import kw2v
from kw2v.report import texts_page
from kw2v.report.breakdown import detect_breakdowns
from kw2v.report.words_page import render_words_page

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
FIREFOX = next(filter(None, map(shutil.which, ["firefox-esr", "firefox"])), None)
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")

DEVICES = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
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
    breakdowns = detect_breakdowns(index.table, ["review", "date"])
    page = texts_page.render_texts_page("<b>reviews", index, topics, index.find_duplicates().groups, breakdowns, seed=1)
    path.write_bytes(page.html)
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
    assert texts_tab.locator("#topics b").all_text_contents() == topics.names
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
    expect(cell).to_have_text(f"{mask.sum() / is_in_topic.sum():.0%}")
    activate_element(cell)
    expect(texts_tab.locator("#count")).to_have_text(f"{mask.sum()} texts")


def test_only_the_growing_topic_is_marked_as_rising(texts_tab, topics):
    is_rising = ["▲" in text for text in texts_tab.locator("#topics .trend").all_text_contents()]
    assert is_rising == ["profit" in words or "bank" in words for words in topics.summary["words"]]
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
    texts_tab.go_back()
    expect(texts_tab.locator("#count")).to_contain_text("The selected text")


def test_texts_page_works_by_keyboard(texts_tab, topics):
    texts_tab.press("nav a[href='#topics-section']", "Enter")
    texts_tab.keyboard.press("Tab")
    texts_tab.keyboard.press("Enter")
    expect(texts_tab.locator("#topics button").first).to_have_attribute("aria-pressed", "true")
    expect(texts_tab.locator(":focus-visible")).to_be_in_viewport()
    texts_tab.focus("#clear")
    for key in ("Shift+Tab", "ArrowRight", "Enter"):
        texts_tab.keyboard.press(key)
    expected_count = np.sum((topics.labels == 0) & TABLE["date"].str.startswith("2024-02"))
    expect(texts_tab.locator("#count")).to_have_text(f"{expected_count} texts")


def test_user_text_is_escaped_in_the_page_and_the_download(texts_tab):
    texts_tab.select_option("[name=order]", "file")
    assert texts_tab.locator("#texts li > p:first-child").all_text_contents() == TABLE["review"][:30].tolist()
    assert texts_tab.locator("#texts b, #filters i, #filters b, h1 b, #crosstab b").count() == 0
    activate_element(texts_tab.locator("#more"))
    expect(texts_tab.locator("#texts li")).to_have_count(60)
    rows = download_rows(texts_tab)
    assert list(rows[0]) == ["row", "review", "date", "rating", "<i>shop", "topic"]
    assert [row["review"] for row in rows] == [
        f"'{text}" if text in FORMULA_TEXTS else text for text in TABLE["review"]
    ]
    assert [(row["date"], int(row["rating"])) for row in rows] == list(zip(TABLE["date"], TABLE["rating"], strict=True))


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
