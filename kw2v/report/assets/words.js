// The words page: a search for neighbours, the map and the model's summary.

import { content, createButton, createElement, createRouter, getColour, getElement, replaceChildren } from "./dom.js";
import { createMap } from "./map.js";
import { findNeighbours, formatQuery, getRow, parseQuery, suggestSpellings } from "./word_search.js";

const NEIGHBOUR_COUNT = 10;
const UNMAPPED_WORD_OFFSET = 0.006;

const pointLabels = content.xs.map((x, row) => ({ text: content.words[row], x, y: content.ys[row], colour: getColour(content.clusterIds[row]) }));
const clusterLabels = content.clusterNames.map(([row]) => ({ ...pointLabels[row], className: "heading" }));

/** Return the highlighted label of the word at `row`. A word that is not on the map is drawn next to its nearest mapped word. */
function createPinnedLabel(row, isQuery) {
  const label = { text: content.words[row], className: "pinned", isQuery };
  if (row < pointLabels.length) return { ...label, x: content.xs[row], y: content.ys[row] };
  const { x, y } = pointLabels[findNeighbours([{ sign: 1, rows: [row] }], 1, pointLabels.length)[0].row];
  return { ...label, x: x + UNMAPPED_WORD_OFFSET * Math.cos(row), y: y + UNMAPPED_WORD_OFFSET * Math.sin(row) };
}

function fillTable(id, rows) {
  const createRow = (cells) => createElement("tr", {}, ...cells.map((cell) => createElement("td", {}, cell)));
  replaceChildren(getElement(id), [createElement("tbody", {}, ...rows.map(createRow))]);
}

function createQueryLink(query) {
  return createButton({ className: "link", onclick: () => router.navigate({ word: query }) }, query);
}

function showResult(status, tableRows = [], pinnedLabels = []) {
  getElement("status").textContent = status;
  fillTable("neighbours", tableRows);
  const labelByWord = new Map();
  for (const label of [...pinnedLabels, ...clusterLabels, ...pointLabels]) {
    if (!labelByWord.has(label.text)) labelByWord.set(label.text, label);
  }
  map.setColours(pointLabels.map(({ colour }) => `${colour}${pinnedLabels.length ? "40" : "99"}`));
  map.fitView(pinnedLabels);
  map.setLabels([...labelByWord.values()]);
}

function showSuggestions(operands, oovToken) {
  const queries = suggestSpellings(oovToken, NEIGHBOUR_COUNT).map((row) =>
    formatQuery(operands, (token) => (token === oovToken ? content.words[row] : token.normalize())),
  );
  const reasons = content.missingWordReasons.join(", or ");
  const status = `“${oovToken.normalize()}” is not on this page. It is ${reasons}.${queries.length ? " Did you mean:" : ""}`;
  showResult(status, queries.map((query) => [createQueryLink(query)]));
}

function showQuery({ word: query = "" }) {
  const operands = parseQuery(query);
  if (!operands.length) return showResult(query.trim() ? "That has no word in it." : "Type or click a word. You can add and subtract words with + and −.");
  const oovToken = operands.flatMap(({ tokens }) => tokens).find((token) => getRow(token) === undefined);
  if (oovToken !== undefined) return showSuggestions(operands, oovToken);
  const rowOperands = operands.map(({ sign, tokens }) => ({ sign, rows: tokens.map(getRow) }));
  const neighbours = findNeighbours(rowOperands, NEIGHBOUR_COUNT);
  showResult(
    `Nearest to ${formatQuery(operands, (token) => content.words[getRow(token)])}, by cosine:`,
    neighbours.map(({ row, cosine }) => [createQueryLink(content.words[row]), cosine.toFixed(2)]),
    [...rowOperands.flatMap(({ rows }) => rows.map((row) => createPinnedLabel(row, true))), ...neighbours.map(({ row }) => createPinnedLabel(row, false))],
  );
}

function createClusterItem(nameRows, clusterId) {
  const onclick = () => {
    map.fitView(pointLabels.filter((_, row) => content.clusterIds[row] === clusterId));
    getElement("map").scrollIntoView({ block: "nearest" });
  };
  const name = nameRows.map((row) => content.words[row]).join(", ");
  return createElement("li", {}, createButton({ className: "link swatch", style: `--colour: ${getColour(clusterId)}`, onclick }, name));
}

function drawLosses(losses) {
  const container = getElement("loss");
  container.ariaLabel = `The loss went from ${losses[0].toPrecision(4)} to ${losses.at(-1).toPrecision(4)} in ${losses.length} epochs.`;
  // An axis from zero keeps a constant loss flat, where an automatic range would magnify its noise.
  const maxLoss = losses.reduce((first, second) => Math.max(first, second));
  const figure = Bokeh.Plotting.figure({ sizing_mode: "stretch_both", tools: [], toolbar_location: null, x_axis_label: "epoch", y_range: [0, 1.1 * maxLoss] });
  figure.line({ x: losses.map((_, index) => index + 1), y: losses, line_color: getColour(0), line_width: 2 });
  figure.xaxis.ticker = new Bokeh.BasicTicker({ min_interval: 1, num_minor_ticks: 0 });
  return Bokeh.Plotting.show(figure, container);
}

function showSummary() {
  getElement("introduction").textContent = content.introduction;
  Object.assign(getElement("warning"), { textContent: content.warning, hidden: !content.warning });
  getElement("clusters").append(...content.clusterNames.map(createClusterItem));
  getElement("hints").append(...content.hints.map((line) => createElement("li", {}, line)));
  for (const id of ["scores", "corpus", "settings"]) {
    if (content[id].length) fillTable(id, content[id]);
    else getElement(id).closest("section").remove();
  }
  if (content.losses.length > 1) drawLosses(content.losses);
  else getElement("loss").closest("section").remove();
}

const map = await createMap(getElement("map"), {
  xs: content.xs,
  ys: content.ys,
  zoomsOnScroll: true,
  onSelectLabel: ({ text }) => router.navigate({ word: text }),
  onSelectPoint: (row) => router.navigate({ word: content.words[row] }),
});
const router = createRouter("word", showQuery);
// A query that was typed while the scripts loaded takes priority over the URL's.
if (getElement("search").value) router.navigate({ word: getElement("search").value });
else router.renderLocation();
showSummary();
