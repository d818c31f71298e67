// The texts page: charts that filter each other, and the list of the matching texts.

import { content, createButton, createElement, createRouter, formatNumber, getColour, getElement, isNarrow, replaceChildren } from "./dom.js";
import { createMap } from "./map.js";
import { applyFilter, formatCsv, formatDay, formatRowDate, getDisplayText, getFoldedTexts, getTopic, getValue, parseFilter, splitAtMatches } from "./text_filter.js";

const PAGE_SIZE = 30;
const EXCERPT_LENGTH = 400;
const NEARBY_TEXT_COUNT = 15;
const MAX_CROSSTAB_VALUES = 12; // A scale from 0 to 10, and the empty value.
const TOP_VALUE_COUNT = 3;
// A trend is marked if the fraction changes by this factor, and by this many standard errors.
const MIN_TREND_RATIO = 1.25;
const MIN_TREND_Z_SCORE = 3;
const INACTIVE_POINT_COLOUR = "#c9d0d955";

const sumValues = (values) => values.reduce((total, value) => total + value, 0);
const formatTextCount = (count) => `${formatNumber(count)} ${count === 1 ? "text" : "texts"}`;
const formatValue = (value) => (value === "" ? "(empty)" : value);
const getTopicStyle = (topic) => (topic === null || topic < 0 ? "" : `--colour: ${getColour(topic)}`);

function formatPercent(count, total) {
  const percent = (100 * count) / (total || 1);
  return `${percent.toFixed(percent > 0 && percent < 9.95 ? 1 : 0)}%`;
}

// The embedded rows start with a typical row of each topic.
const typicalRows = [...content.topics.keys()];
let listedRows = [];
let searchTerms = [];

// Navigation

/** Merge `changes` into the state, and end any selection of a point or a group of duplicates. */
function updateState(changes) {
  router.navigate({ ...router.getState(), point: "", repeat: "", ...changes });
}

/** Merge `changes` into the state and show the results. If the state already has all of them, clear those keys instead. */
function toggleState(changes) {
  const state = router.getState();
  const isActive = Object.entries(changes).every(([key, value]) => (state[key] ?? "") === String(value));
  updateState(isActive ? Object.fromEntries(Object.keys(changes).map((key) => [key, ""])) : changes);
  if (!isActive) revealResults();
}

function revealResults() {
  if (!isNarrow()) return;
  getElement("results").scrollIntoView();
  getElement("results").focus({ preventScroll: true });
}

// Charts

function createSizeBar(count, total, maxCount) {
  return createElement(
    "span",
    { className: "size" },
    createElement("span", {}, formatNumber(count), " "),
    createElement("span", { className: "note" }, formatPercent(count, total)),
    createElement("meter", { max: maxCount || 1, value: count, ariaHidden: "true" }),
  );
}

/** Compare a topic's fraction in the first and the last third of the periods. Return "" unless it clearly changed. */
function describeTrend(counts, totals) {
  const size = Math.ceil(counts.length / 3);
  const [firstCount, firstTotal] = [counts, totals].map((values) => sumValues(values.slice(0, size)));
  const [lastCount, lastTotal] = [counts, totals].map((values) => sumValues(values.slice(-size)));
  const [firstFraction, lastFraction] = [firstCount / firstTotal, lastCount / lastTotal];
  const pooledFraction = (firstCount + lastCount) / (firstTotal + lastTotal);
  const zScore = Math.abs(lastFraction - firstFraction) / Math.sqrt(pooledFraction * (1 - pooledFraction) * (1 / firstTotal + 1 / lastTotal));
  const ratio = Math.max(firstFraction, lastFraction) / Math.min(firstFraction, lastFraction);
  if (!(zScore >= MIN_TREND_Z_SCORE && ratio >= MIN_TREND_RATIO)) return "";
  return `${lastFraction > firstFraction ? "▲" : "▼"} ${formatPercent(firstCount, firstTotal)} to ${formatPercent(lastCount, lastTotal)}`;
}

function createTrend(counts, totals) {
  const fractions = counts.map((count, period) => count / (totals[period] || 1));
  const maxFraction = Math.max(...fractions) || 1;
  const [svg, polyline] = ["svg", "polyline"].map((name) => document.createElementNS("http://www.w3.org/2000/svg", name));
  svg.setAttribute("viewBox", `0 0 ${fractions.length - 1} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  polyline.setAttribute("points", fractions.map((fraction, period) => `${period},${1 - fraction / maxFraction}`).join(" "));
  svg.append(polyline);
  return createElement("span", { className: "trend" }, svg, createElement("span", { className: "note" }, describeTrend(counts, totals)));
}

function createExcerpt(row, className) {
  return createElement("span", { className: `excerpt ${className}`, dir: "auto" }, getDisplayText(row).slice(0, EXCERPT_LENGTH));
}

function showTopics(filter, counts) {
  const total = sumValues(counts.byTopic);
  const periodTotals = content.periods.map((_, period) => sumValues(counts.byTopicAndPeriod.map((byPeriod) => byPeriod[period])));
  const buttons = content.topics.map(({ name, keywords }, topic) =>
    createButton(
      { className: "row", style: getTopicStyle(topic), title: keywords, ariaPressed: filter.topic === topic, onclick: () => toggleState({ topic }) },
      createElement("span", {}, createElement("b", { className: "swatch" }, name), createExcerpt(typicalRows[topic], "note")),
      createSizeBar(counts.byTopic[topic], total, Math.max(...counts.byTopic)),
      content.periods.length > 0 && createTrend(counts.byTopicAndPeriod[topic], periodTotals),
    ),
  );
  replaceChildren(getElement("topics"), buttons);
}

function showTimeline(filter, { byPeriod, periodTotals }) {
  const showsFractions = filter.topic !== null || filter.terms.length > 0 || filter.values.some((value) => value !== null);
  const heights = byPeriod.map((count, period) => (showsFractions ? count / (periodTotals[period] || 1) : count));
  const maxHeight = Math.max(...heights);
  const isIncluded = content.periods.map(({ start, end }) => end >= filter.firstDay && start <= filter.lastDay);
  const showNote = (text) => getElement("timeline-note").replaceChildren(text);
  const buttons = content.periods.map(({ label, start, end }, period) => {
    const fractionNote = showsFractions ? `, ${formatPercent(byPeriod[period], periodTotals[period])} of the period's texts` : "";
    const description = `${label}: ${formatTextCount(byPeriod[period])}${fractionNote}`;
    const properties = {
      className: isIncluded[period] ? "" : "excluded",
      ariaLabel: description,
      tabIndex: period === Math.max(isIncluded.indexOf(true), 0) ? 0 : -1,
      onclick: () => toggleState({ from: formatDay(start), to: formatDay(end) }),
      onpointerenter: () => showNote(description),
      onfocus: () => showNote(description),
    };
    return createButton(properties, createElement("span", { style: `height: ${(100 * heights[period]) / (maxHeight || 1)}%` }));
  });
  const peakLabel = content.periods[heights.indexOf(maxHeight)].label;
  const note = showsFractions ? `Share of each period. Peak: ${formatPercent(maxHeight, 1)} in ${peakLabel}` : `Texts in each period. Peak: ${formatNumber(maxHeight)} in ${peakLabel}`;
  getElement("timeline").onpointerleave = () => showNote(note);
  getElement("timeline").style = getTopicStyle(filter.topic);
  replaceChildren(getElement("timeline"), buttons);
  showNote(maxHeight ? note : "No matching text has a date");
}

const sortByCount = (counts) => [...counts.keys()].sort((first, second) => counts[second] - counts[first]);

/** Show each topic's distribution over the values of `column` or, if there are many, its most frequent values. */
function showCrosstab(column, countsByTopic) {
  const { name, values } = content.columns[column];
  const showsAllValues = values.length <= MAX_CROSSTAB_VALUES;
  const createRow = (counts, topic) => {
    const total = sumValues(counts);
    const createCell = (value) => {
      const properties = {
        style: `background: rgb(31 102 168 / ${(0.6 * counts[value]) / (total || 1)})`,
        title: formatTextCount(counts[value]),
        onclick: () => toggleState({ topic, [`column${column}`]: value }),
      };
      const label = `${showsAllValues ? "" : formatValue(values[value])} ${formatPercent(counts[value], total)}`;
      return createElement("td", {}, counts[value] ? createButton(properties, label) : "–");
    };
    const heading = createElement("th", { scope: "row", className: "swatch", style: getTopicStyle(topic) }, content.topics[topic].name);
    const shownValues = showsAllValues ? [...values.keys()] : sortByCount(counts).slice(0, TOP_VALUE_COUNT);
    return createElement("tr", {}, heading, ...shownValues.map(createCell));
  };
  const headings = values.map((value) => createElement("th", { scope: "col" }, formatValue(value)));
  replaceChildren(getElement("crosstab"), [
    createElement("caption", {}, showsAllValues ? `Each topic's texts by ${name}` : `Each topic's most frequent values of ${name}`),
    createElement("thead", {}, showsAllValues && createElement("tr", {}, createElement("td"), ...headings)),
    createElement("tbody", {}, ...countsByTopic.map(createRow)),
  ]);
}

function showBreakdown(filter, counts) {
  const column = getElement("breakdown-column").selectedIndex;
  const { values } = content.columns[column];
  const byValue = counts.byValue[column];
  const buttons = (values.length > MAX_CROSSTAB_VALUES ? sortByCount(byValue) : [...values.keys()]).map((value) =>
    createButton(
      { className: "row", ariaPressed: filter.values[column] === value, onclick: () => toggleState({ [`column${column}`]: value }) },
      createElement("b", {}, formatValue(values[value])),
      createSizeBar(byValue[value], sumValues(byValue), Math.max(...byValue)),
    ),
  );
  replaceChildren(getElement("values"), buttons);
  showCrosstab(column, counts.byTopicAndValue[column]);
}

function showDuplicates(filter) {
  const buttons = content.duplicates.map(({ size, rows: groupRows }, group) => {
    const onclick = () => {
      router.navigate(filter.duplicateGroup === group ? {} : { repeat: group });
      revealResults();
    };
    const properties = { className: "row", ariaPressed: filter.duplicateGroup === group, onclick };
    return createButton(properties, createExcerpt(groupRows[0], ""), createElement("b", {}, `${formatNumber(size)} times`));
  });
  replaceChildren(getElement("duplicates"), buttons);
}

/** Return the rows of `point` and of the nearest points that are in `rowSet`, nearest first. */
function findNearbyRows(point, rowSet) {
  const { xs, ys, rows: mapRows } = content.map;
  const distances = xs.map((x, otherPoint) => (otherPoint === point ? -1 : Math.hypot(x - xs[point], ys[otherPoint] - ys[point])));
  const points = [...xs.keys()].filter((otherPoint) => otherPoint === point || rowSet.has(mapRows[otherPoint]));
  return points.sort((first, second) => distances[first] - distances[second]).slice(0, NEARBY_TEXT_COUNT).map((otherPoint) => mapRows[otherPoint]);
}

function showMap(filter, rowSet) {
  const { xs, ys, rows: mapRows } = content.map;
  const formatName = (name) => (isNarrow() ? name.split(", ")[0] : name);
  const topicLabels = content.topics.map(({ name, x, y }, topic) => ({ text: formatName(name), x, y, topic, colour: getColour(topic), className: "heading", isCentered: true }));
  const pointLabels = filter.point === null ? [] : [{ text: getDisplayText(mapRows[filter.point]), x: xs[filter.point], y: ys[filter.point], className: "pinned" }];
  const selectedLabels = topicLabels.filter(({ topic }) => topic === filter.topic);
  map.setColours(mapRows.map((row) => (rowSet.has(row) ? `${getColour(getTopic(row))}cc` : INACTIVE_POINT_COLOUR)));
  map.setLabels([...new Set([...pointLabels, ...selectedLabels, ...topicLabels])]);
}

// The list of texts

function createTextItem(row) {
  const text = getDisplayText(row);
  const paragraph = createElement("p", { dir: "auto" });
  const showText = (shownText) => {
    paragraph.replaceChildren(...splitAtMatches(shownText, searchTerms).map((part, index) => (index % 2 ? createElement("mark", {}, part) : part)));
  };
  const expandText = () => {
    showText(text);
    paragraph.parentElement.focus({ preventScroll: true });
  };
  showText(text.slice(0, EXCERPT_LENGTH));
  if (text.length > EXCERPT_LENGTH) paragraph.append("… ", createButton({ className: "link", onclick: expandText }, "Read all"));
  const topic = getTopic(row);
  const values = content.columns.map(({ name }, column) => getValue(row, column) && `${name}: ${getValue(row, column)}`);
  const details = [content.topics[topic]?.name ?? "No topic", formatRowDate(row), ...values].filter(Boolean).join(" · ");
  return createElement("li", { tabIndex: -1 }, paragraph, createElement("p", { className: "note swatch", style: getTopicStyle(topic) }, details));
}

/** Append the next page of `listedRows` to the list, and return its first item. */
function appendTexts() {
  const list = getElement("texts");
  const items = listedRows.slice(list.children.length, list.children.length + PAGE_SIZE).map(createTextItem);
  list.append(...items);
  getElement("more").hidden = list.children.length >= listedRows.length;
  return items[0];
}

function sortRows(unsortedRows, order) {
  const { days, numbers } = content.rows;
  const getKey = {
    newest: (row) => -(days[row] ?? -Number.MAX_SAFE_INTEGER),
    oldest: (row) => days[row] ?? Number.MAX_SAFE_INTEGER,
    file: (row) => numbers[row],
  }[order];
  // The rows are embedded with the most typical first.
  return getKey ? unsortedRows.toSorted((first, second) => getKey(first) - getKey(second)) : unsortedRows;
}

function describeCount(total, isExact, subject = "") {
  if (!isExact) return `${formatTextCount(total)} in the sample`;
  return `${formatTextCount(total)}${subject}${listedRows.length < total ? `, of which the sample has ${formatNumber(listedRows.length)}` : ""}`;
}

function showState(state) {
  const filter = parseFilter(state);
  const { matchingRows, counts, isExact } = applyFilter(filter);
  const rowSet = new Set(matchingRows);
  const group = content.duplicates[filter.duplicateGroup];
  let status;
  if (filter.point !== null) {
    listedRows = findNearbyRows(filter.point, rowSet);
    status = `The selected text and ${listedRows.length - 1} near it`;
  } else {
    listedRows = sortRows(group?.rows ?? matchingRows, state.order);
    status = group ? describeCount(group.size, true, " that repeat each other") : describeCount(counts.total, isExact);
  }
  searchTerms = filter.terms;
  for (const control of getElement("results").querySelectorAll("[name]")) {
    // Assign only on a change: assigning to a date input discards a partially typed value.
    if (control.value !== (state[control.name] ?? "")) control.value = state[control.name] ?? "";
  }
  getElement("count").textContent = status;
  getElement("clear").hidden = !Object.keys(state).length;
  getElement("download").disabled = !listedRows.length;
  getElement("texts").replaceChildren();
  appendTexts();
  getElement("results").scrollTop = 0;
  showTopics(filter, counts);
  if (content.periods.length) showTimeline(filter, counts);
  if (content.columns.length) showBreakdown(filter, counts);
  if (content.duplicates.length) showDuplicates(filter);
  showMap(filter, rowSet);
}

function downloadCsv() {
  const href = URL.createObjectURL(new Blob([formatCsv(listedRows)], { type: "text/csv" }));
  createElement("a", { href, download: `${document.title}-texts.csv` }).click();
  URL.revokeObjectURL(href);
}

// Initialization

function addFilterControls() {
  const addControl = (label, control) => getElement("filters").append(createElement("label", {}, label, control));
  const addSelect = (label, name, options) => addControl(label, createElement("select", { name }, ...options.map(([value, text]) => new Option(text, value))));
  addSelect("Topic", "topic", [["", "All"], ...content.topics.map(({ name }) => name).entries()]);
  if (content.dateLength) {
    addControl("From", createElement("input", { type: "date", name: "from" }));
    addControl("To", createElement("input", { type: "date", name: "to" }));
  } else {
    for (const option of document.querySelectorAll(".needs-dates")) option.remove();
  }
  for (const [column, { name, values }] of content.columns.entries()) {
    addSelect(name, `column${column}`, [["", "All"], ...values.map(formatValue).entries()]);
    getElement("breakdown-column").add(new Option(`${name} (${values.length} values)`));
  }
}

function addEventHandlers() {
  for (const link of document.querySelectorAll("nav a")) {
    // The URL fragment holds the filter, so a section link must not replace it.
    link.onclick = (event) => {
      event.preventDefault();
      const section = document.querySelector(link.hash);
      section.scrollIntoView({ block: section.id === "results" && !isNarrow() ? "nearest" : "start" });
      section.focus({ preventScroll: true });
    };
  }
  getElement("results").onchange = ({ target }) => {
    if (target.name) updateState({ [target.name]: target.value });
  };
  getElement("timeline").onkeydown = (event) => {
    const sibling = { ArrowLeft: event.target.previousSibling, ArrowRight: event.target.nextSibling }[event.key];
    sibling?.focus();
  };
  getElement("breakdown-column").onchange = () => router.renderLocation();
  getElement("clear").onclick = () => {
    router.navigate({});
    getElement("results").focus({ preventScroll: true });
  };
  getElement("download").onclick = downloadCsv;
  getElement("more").onclick = () => appendTexts().focus({ preventScroll: true });
}

function showIntroduction() {
  const { periods: allPeriods } = content;
  const trendNote = allPeriods.length ? " The line is the topic's share over time; ▲ and ▼ compare its first and last third." : "";
  getElement("introduction").textContent = content.introduction;
  Object.assign(getElement("sample-warning"), { textContent: content.sampleNote, hidden: !content.isSample });
  getElement("topics-note").textContent = `Found automatically, and named by their keywords. Select one to list its texts.${trendNote}`;
  getElement("topics").classList.toggle("has-trend", allPeriods.length > 0);
  getElement("map-note").textContent = `Each of the ${formatNumber(content.map.rows.length)} dots is a text, near similar texts of its topic. Select a dot or a name. Zoom with + and −, by pinching, or by scrolling with Ctrl.`;
  getElement("duplicates-note").textContent = content.duplicatesNote;
  getElement("timeline-axis").append(...[allPeriods[0], allPeriods.at(-1)].map((period) => createElement("span", {}, period?.label ?? "")));
  for (const [id, items] of [["time", allPeriods], ["breakdown", content.columns], ["duplicates", content.duplicates]]) {
    getElement(`${id}-section`).hidden = !items.length;
    if (!items.length) document.querySelector(`nav a[href="#${id}-section"]`)?.remove();
  }
}

showIntroduction();
addFilterControls();
const map = await createMap(getElement("map"), {
  xs: content.map.xs,
  ys: content.map.ys,
  zoomsOnScroll: false,
  onSelectLabel: ({ topic }) => (topic === undefined ? revealResults() : toggleState({ topic })),
  onSelectPoint: (point) => toggleState({ point }),
});
const router = createRouter("q", showState, (state) => ({ ...state, point: "", repeat: "" }));
addEventHandlers();
router.renderLocation();
// Precompute the normalized texts after the first paint, so that the first search is not delayed.
setTimeout(getFoldedTexts, 100);
