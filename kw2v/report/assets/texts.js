// The texts page: charts that filter each other, and the list of the matching texts.

import { content, createButton, createElement, createRouter, formatNumber, getColour, getElement, isNarrow, replaceButtonGrid } from "./dom.js";
import { createMap } from "./map.js";
import { applyFilter, formatCsv, formatRowDate, getDay, getDisplayText, getFoldedTexts, getTopic, getValue, overlapsPeriod, parseFilter, splitAtMatches } from "./text_filter.js";
import { findChanges, findReliablePeriods, selectOuterThirds, sumValues } from "./trends.js";

const PAGE_SIZE = 30;
const EXCERPT_LENGTH = 400;
const CONTEXT_LENGTH = 80; // The characters shown on each side of a hit in a shortened text.
const NEARBY_TEXT_COUNT = 15;
const MAX_CROSSTAB_VALUES = 13; // A default breakdown has up to 12 values, and the empty one.
const TOP_VALUE_COUNT = 3;
// These keys of the state arrange the page. The others filter the texts.
const VIEW_KEYS = ["order", "sort", "by"];
const INACTIVE_POINT_COLOUR = "#c9d0d955";

const formatTextCount = (count) => `${formatNumber(count)} ${count === 1 ? "text" : "texts"}`;
const formatValue = (value) => (value === "" ? "(empty)" : value);
const getTopicStyle = (topic) => (topic === null || topic < 0 ? "" : `--colour: ${getColour(topic)}`);

function formatPercent(count, total) {
  const percent = (100 * count) / (total || 1);
  return `${percent.toFixed(percent > 0 && percent < 9.95 ? 1 : 0)}%`;
}

const formatShare = (count, total) => `${formatPercent(count, total)} (${formatNumber(count)})`;
const sortDescending = (values) => [...values.keys()].sort((first, second) => values[second] - values[first]);

const hasTrends = content.periods.length > 0 || content.savedCounts !== null;
let listedRows = [];
let searchTerms = [];

// Navigation

const getViewState = () => Object.fromEntries(Object.entries(router.getState()).filter(([key]) => VIEW_KEYS.includes(key)));

/** Merge `changes` into the state. A changed filter ends any selection of a point or a group of duplicates. */
function updateState(changes) {
  const isViewChange = Object.keys(changes).every((key) => VIEW_KEYS.includes(key));
  router.navigate({ ...router.getState(), ...(isViewChange ? {} : { point: "", repeat: "" }), ...changes });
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

function countByTopic(topicRows) {
  const counts = content.topics.map(() => 0);
  for (const row of topicRows) counts[getTopic(row)]++;
  return counts;
}

/**
 * Return the topics' counts `before` and `after`, with a `note` that says which texts those are, or null. Saved topics
 * are compared with their saved counts, unless a search or a value selects another kind of text.
 */
function compareTopics(filter, { counts, rowsOfAllTopics, isExact }) {
  const { savedCounts, unmatchedTopic } = content;
  const describeTexts = (count, isSampled) => `${formatTextCount(count)}${isSampled ? " in the sample" : ""}`;
  if (savedCounts && !filter.terms.length && filter.values.every((value) => value === null)) {
    const note = `Changes are from the ${formatTextCount(sumValues(savedCounts))} that the topics were saved with to the ${describeTexts(sumValues(counts.byTopic), !isExact)} here.`;
    return { before: savedCounts, after: counts.byTopic, excludedTopic: unmatchedTopic, note };
  }
  const rowsWithWords = rowsOfAllTopics.filter((row) => getTopic(row) >= 0);
  const thirds = selectOuterThirds(rowsWithWords, getDay);
  if (!thirds) return null;
  const formatDates = (third) => [...new Set([third[0], third.at(-1)].map((row) => formatRowDate(row).split(" ")[0]))].join(" to ");
  const [first, last] = thirds.map((third) => `${describeTexts(third.length, content.isSample)} (${formatDates(third)})`);
  return { before: countByTopic(thirds[0]), after: countByTopic(thirds[1]), note: `Changes are from the first ${first} to the last ${last}.` };
}

/** Draw a topic's share of each period for which `isDrawn` is true. The other periods are gaps. */
function createSparkline(counts, totals, isDrawn) {
  const shares = counts.map((count, period) => (isDrawn[period] ? count / totals[period] : 0));
  const maxShare = Math.max(...shares) || 1;
  // "h0" draws a dot, so that a period between two gaps is visible.
  const commands = shares.map((share, period) => (isDrawn[period] ? `${isDrawn[period - 1] ? "L" : "M"}${period},${1 - share / maxShare}h0` : ""));
  const [svg, path] = ["svg", "path"].map((name) => document.createElementNS("http://www.w3.org/2000/svg", name));
  svg.setAttribute("viewBox", `0 0 ${shares.length - 1} 1`);
  svg.setAttribute("preserveAspectRatio", "none");
  path.setAttribute("d", commands.join(""));
  svg.append(path);
  return svg;
}

function createChange({ before, after }, topic, direction) {
  const [first, last] = [before, after].map((counts) => formatShare(counts[topic], sumValues(counts)));
  return createElement("span", { className: direction ? "change marked" : "change note" }, `${["▼ ", "", "▲ "][direction + 1]}${first} → ${last}`);
}

function createExcerpt(row, className) {
  return createElement("span", { className: `excerpt ${className}`, dir: "auto" }, getDisplayText(row).slice(0, EXCERPT_LENGTH));
}

/** Show the topics, and return them in the order shown: by their filtered count or, with `sort`, by their growth. */
function showTopics(filter, result, sort) {
  const { byTopic, byTopicAndPeriod } = result.counts;
  const totals = content.periods.map((_, period) => sumValues(byTopicAndPeriod.map((byPeriod) => byPeriod[period])));
  const isReliable = findReliablePeriods(totals);
  const isDrawn = isReliable.filter(Boolean).length > 1 ? isReliable : totals.map(Boolean);
  const comparison = compareTopics(filter, result);
  const directions = comparison && findChanges(comparison.before, comparison.after, comparison.excludedTopic);
  const getGrowth = (_, topic) => comparison.after[topic] / (sumValues(comparison.after) || 1) - comparison.before[topic] / sumValues(comparison.before);
  const order = sortDescending(sort === "growth" && comparison ? byTopic.map(getGrowth) : byTopic);
  // The rows are embedded with the most typical first.
  const rowsByTopic = Map.groupBy(result.rowsOfAllTopics, getTopic);
  const buttons = order.map((topic) => {
    const { name, keywords } = content.topics[topic];
    const example = rowsByTopic.get(topic)?.[0];
    const sparkline = totals.length > 1 && createSparkline(byTopicAndPeriod[topic], totals, isDrawn);
    const change = comparison && topic !== comparison.excludedTopic && createChange(comparison, topic, directions[topic]);
    return createButton(
      { className: "row", value: topic, style: getTopicStyle(topic), title: keywords.join(", "), ariaPressed: filter.topic === topic, onclick: () => toggleState({ topic }) },
      createElement("span", {}, createElement("b", { className: "swatch" }, name), example !== undefined && createExcerpt(example, "note")),
      createSizeBar(byTopic[topic], sumValues(byTopic), Math.max(...byTopic)),
      hasTrends && createElement("span", { className: "trend" }, sparkline, change),
    );
  });
  getElement("changes-note").textContent = comparison ? `${comparison.note} ▲ and ▼ mark the clear ones that no other change explains.` : "";
  replaceButtonGrid(getElement("topics"), buttons);
  return order;
}

function showTimeline(filter, { byPeriod, periodTotals }) {
  const showsShares = filter.topic !== null || filter.terms.length > 0 || filter.values.some((value) => value !== null);
  const heights = byPeriod.map((count, period) => (showsShares ? count / (periodTotals[period] || 1) : count));
  const isReliable = showsShares ? findReliablePeriods(periodTotals) : heights.map(() => true);
  const isIncluded = heights.map((_, period) => overlapsPeriod(period, filter));
  const maxHeight = Math.max(...heights.filter((_, period) => isReliable[period]), 0) || Math.max(...heights);
  const describeHeight = (period) => (showsShares ? `${formatPercent(heights[period], 1)} (${formatNumber(byPeriod[period])} of ${formatTextCount(periodTotals[period])})` : formatTextCount(byPeriod[period]));
  const showNote = (text) => getElement("timeline-note").replaceChildren(text);
  const buttons = content.periods.map(({ label, start, end }, period) => {
    const description = `${label}: ${periodTotals[period] ? describeHeight(period) : "no texts"}`;
    const properties = {
      className: `${isIncluded[period] ? "" : "excluded"} ${isReliable[period] ? "" : "unreliable"}`,
      value: period,
      ariaLabel: description,
      onclick: () => toggleState({ from: start, to: end }),
      onpointerenter: () => showNote(description),
      onfocus: () => showNote(description),
    };
    return createButton(properties, createElement("span", { style: `height: ${100 * Math.min(heights[period] / (maxHeight || 1), 1)}%` }));
  });
  const peak = sortDescending(heights).find((period) => isReliable[period] && isIncluded[period] && heights[period]);
  const peakNote = peak === undefined ? "Too few texts for a peak" : `Peak: ${content.periods[peak].label}, ${describeHeight(peak)}`;
  const note = maxHeight ? `${showsShares ? "Share of" : "Texts in"} each period. ${peakNote}` : "No matching text has a date";
  getElement("timeline").onpointerleave = () => showNote(note);
  getElement("timeline").style = getTopicStyle(filter.topic);
  replaceButtonGrid(getElement("timeline"), buttons);
  showNote(note);
}

/** Show each topic's distribution over the values of `column` or, if there are many, its most frequent values. */
function showCrosstab(column, countsByTopic, topicOrder) {
  const { name, values } = content.columns[column];
  const showsAllValues = values.length <= MAX_CROSSTAB_VALUES;
  const createRow = (topic) => {
    const counts = countsByTopic[topic];
    const total = sumValues(counts);
    const createCell = (value) => {
      const properties = {
        value: `${topic},${value}`,
        style: `background: rgb(31 102 168 / ${(0.6 * counts[value]) / (total || 1)})`,
        onclick: () => toggleState({ topic, [`column${column}`]: value }),
      };
      const label = `${showsAllValues ? "" : formatValue(values[value])} ${formatShare(counts[value], total)}`;
      return createElement("td", {}, createButton(properties, counts[value] ? label : "–"));
    };
    const heading = createElement("th", { scope: "row", className: "swatch", style: getTopicStyle(topic) }, content.topics[topic].name);
    const shownValues = showsAllValues ? [...values.keys()] : sortDescending(counts).slice(0, TOP_VALUE_COUNT);
    return createElement("tr", {}, heading, ...shownValues.map(createCell));
  };
  const headings = values.map((value) => createElement("th", { scope: "col" }, formatValue(value)));
  const sections = [
    createElement("caption", {}, showsAllValues ? `Each topic's texts by ${name}` : `Each topic's most frequent values of ${name}`),
    createElement("thead", {}, showsAllValues && createElement("tr", {}, createElement("td"), ...headings)),
    createElement("tbody", {}, ...topicOrder.map(createRow)),
  ];
  replaceButtonGrid(getElement("crosstab"), sections, showsAllValues ? values.length : TOP_VALUE_COUNT);
}

function showBreakdown(filter, counts, topicOrder) {
  const column = filter.breakdownColumn;
  const { values } = content.columns[column];
  const byValue = counts.byValue[column];
  const buttons = (values.length > MAX_CROSSTAB_VALUES ? sortDescending(byValue) : [...values.keys()]).map((value) =>
    createButton(
      { className: "row", value, ariaPressed: filter.values[column] === value, onclick: () => toggleState({ [`column${column}`]: value }) },
      createElement("b", {}, formatValue(values[value])),
      createSizeBar(byValue[value], sumValues(byValue), Math.max(...byValue)),
    ),
  );
  replaceButtonGrid(getElement("values"), buttons);
  showCrosstab(column, counts.byTopicAndValue[column], topicOrder);
}

function showDuplicates(filter) {
  const buttons = content.duplicates.map(({ size, rows: groupRows }, group) => {
    const onclick = () => {
      router.navigate({ ...getViewState(), repeat: filter.duplicateGroup === group ? "" : group });
      revealResults();
    };
    const properties = { className: "row", value: group, ariaPressed: filter.duplicateGroup === group, onclick };
    return createButton(properties, createExcerpt(groupRows[0], ""), createElement("b", {}, `${formatNumber(size)} times`));
  });
  replaceButtonGrid(getElement("duplicates"), buttons);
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
  const topicLabels = content.topics.map(({ name, x, y }, topic) => ({ text: formatName(name), x, y, topic, colour: getColour(topic), className: "heading", isCentered: true })).filter(({ x }) => x !== undefined);
  const pointLabels = filter.point === null ? [] : [{ text: getDisplayText(mapRows[filter.point]), x: xs[filter.point], y: ys[filter.point], className: "pinned" }];
  const selectedLabels = topicLabels.filter(({ topic }) => topic === filter.topic);
  map.setColours(mapRows.map((row) => (rowSet.has(row) ? `${getColour(getTopic(row))}cc` : INACTIVE_POINT_COLOUR)));
  map.setLabels([...new Set([...pointLabels, ...selectedLabels, ...topicLabels])]);
}

// The list of texts

/** Shorten the `segments` from `splitAtMatches`: keep the start of the text, and every hit with its context. */
function shortenSegments(segments) {
  let offset = 0;
  return segments.map((segment, index) => {
    const headLength = Math.max(EXCERPT_LENGTH - offset, CONTEXT_LENGTH);
    const tailLength = index < segments.length - 1 ? CONTEXT_LENGTH : 0;
    offset += segment.length;
    if (index % 2 || segment.length <= headLength + tailLength) return segment;
    return `${segment.slice(0, headLength)}… ${segment.slice(segment.length - tailLength)}`;
  });
}

function createTextItem(row) {
  const segments = splitAtMatches(getDisplayText(row), searchTerms);
  const shortSegments = shortenSegments(segments);
  const paragraph = createElement("p", { dir: "auto" });
  const showSegments = (shownSegments) => {
    paragraph.replaceChildren(...shownSegments.map((segment, index) => (index % 2 ? createElement("mark", {}, segment) : segment)));
  };
  const expandText = () => {
    showSegments(segments);
    paragraph.parentElement.focus({ preventScroll: true });
  };
  showSegments(shortSegments);
  if (shortSegments.some((segment, index) => segment !== segments[index])) paragraph.append(" ", createButton({ className: "link", onclick: expandText }, "Read all"));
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
  const { times, numbers } = content.rows;
  const getKey = {
    newest: (row) => -(times[row] ?? -Number.MAX_SAFE_INTEGER),
    oldest: (row) => times[row] ?? Number.MAX_SAFE_INTEGER,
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
  const result = applyFilter(filter);
  const { matchingRows, counts, isExact } = result;
  const rowSet = new Set(matchingRows);
  const group = content.duplicates[filter.duplicateGroup];
  let status;
  if (filter.point !== null) {
    listedRows = sortRows(findNearbyRows(filter.point, rowSet), state.order);
    status = `The selected text and ${listedRows.length - 1} near it`;
  } else {
    listedRows = sortRows(group?.rows ?? matchingRows, state.order);
    status = group ? describeCount(group.size, true, " that repeat each other") : describeCount(counts.total, isExact);
  }
  searchTerms = filter.terms;
  for (const control of getElement("layout").querySelectorAll("[name]")) {
    // Assign only on a change: assigning to a date input discards a partially typed value.
    if (control.value !== (state[control.name] ?? "")) control.value = state[control.name] ?? "";
  }
  getElement("count").textContent = status;
  getElement("clear").hidden = Object.keys(state).every((key) => VIEW_KEYS.includes(key));
  getElement("download").disabled = !listedRows.length;
  getElement("texts").replaceChildren();
  appendTexts();
  getElement("results").scrollTop = 0;
  const topicOrder = showTopics(filter, result, state.sort);
  if (content.periods.length > 1) showTimeline(filter, counts);
  if (content.columns.length) showBreakdown(filter, counts, topicOrder);
  if (content.duplicates.length) showDuplicates(filter);
  showMap(filter, rowSet);
}

/** Return the download's file name, which has the page's title and each active filter. */
function getDownloadName() {
  const state = router.getState();
  const { topic, values, point, duplicateGroup } = parseFilter(state);
  const parts = [
    content.topics[topic]?.name,
    ...content.columns.map((column, index) => values[index] !== null && `${column.name} ${formatValue(column.values[values[index]])}`),
    state.q,
    state.from && `from ${state.from}`,
    state.to && `to ${state.to}`,
    point !== null && "nearby",
    duplicateGroup !== null && `repeated ${duplicateGroup + 1}`,
  ].filter(Boolean);
  const words = [document.title, ...(parts.length ? parts : ["texts"])].join(" ").match(/[\p{L}\p{N}\p{M}_]+/gu) ?? [];
  return `${words.join("-").slice(0, 150)}.csv`;
}

function downloadCsv() {
  const href = URL.createObjectURL(new Blob([formatCsv(listedRows)], { type: "text/csv" }));
  createElement("a", { href, download: getDownloadName() }).click();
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
    getElement("breakdown-column").add(new Option(`${name} (${values.length} values)`, column || ""));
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
  getElement("layout").onchange = ({ target }) => {
    if (target.name) updateState({ [target.name]: target.value });
  };
  getElement("clear").onclick = () => {
    router.navigate(getViewState());
    getElement("results").focus({ preventScroll: true });
  };
  getElement("download").onclick = downloadCsv;
  getElement("more").onclick = () => appendTexts().focus({ preventScroll: true });
}

/** Show the count and the keywords of the texts that fit no topic. A keyword searches all texts. */
function showUnmatched() {
  const { cells, topics, unmatchedTopic: topic } = content;
  const countTexts = (isCounted) => sumValues(cells.counts.filter((_, cell) => isCounted(cells.topics[cell])));
  const count = countTexts((cellTopic) => cellTopic === topic);
  const percent = formatPercent(count, countTexts((cellTopic) => cellTopic >= 0));
  const createKeyword = (keyword) => createButton({ className: "link", onclick: () => toggleState({ topic: "", q: `"${keyword}"` }) }, keyword);
  const heading = createButton({ className: "link", onclick: () => toggleState({ topic, q: "" }) }, `${formatTextCount(count)} (${percent}) ${count === 1 ? "fits" : "fit"} no saved topic.`);
  const keywords = topics[topic].keywords.flatMap((keyword, index) => [index ? ", " : " Their keywords: ", createKeyword(keyword)]);
  getElement("unmatched").hidden = false;
  replaceButtonGrid(getElement("unmatched"), [createElement("b", {}, heading), " About 3% is usual; more may be a new subject.", ...keywords]);
}

function showIntroduction() {
  const { periods: allPeriods } = content;
  const origin = content.savedCounts ? "Saved from earlier texts." : "Found automatically, and named by their keywords.";
  getElement("introduction").textContent = content.introduction;
  Object.assign(getElement("sample-warning"), { textContent: content.sampleNote, hidden: !content.isSample });
  getElement("topics-note").textContent = `${origin} Select one to list its texts.${allPeriods.length > 1 ? " The line is its share over time." : ""}`;
  getElement("topics").classList.toggle("has-trend", hasTrends);
  getElement("topic-sort").hidden = !hasTrends;
  if (content.savedCounts && content.topics[content.unmatchedTopic]) showUnmatched();
  getElement("map-note").textContent = `Each of the ${formatNumber(content.map.rows.length)} dots is a text, near similar texts of its topic. Select a dot or a name. Zoom with + and −, by pinching, or by scrolling with Ctrl.`;
  getElement("duplicates-note").textContent = content.duplicatesNote;
  getElement("timeline-axis").append(...[allPeriods[0], allPeriods.at(-1)].map((period) => createElement("span", {}, period?.label ?? "")));
  for (const [id, items] of [["time", allPeriods.slice(1)], ["breakdown", content.columns], ["duplicates", content.duplicates]]) {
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
