// Filtering, counting and CSV export over the rows that the texts page embeds.
//
// A cell is one combination of topic, period and breakdown values; -1 means no topic or no period. `cells.counts` covers
// every row of the corpus, also when `rows` is a sample. Each embedded row has the index of its cell.

import { content } from "./dom.js";

const SECONDS_PER_DAY = 86_400;
const COLUMN_SEPARATOR = "\x1f";
const UNSPACED_SCRIPT = /^[\p{Script=Han}\p{Script=Hiragana}\p{Script=Katakana}\p{Script=Thai}\p{Script=Lao}\p{Script=Khmer}\p{Script=Myanmar}]/u;
const { rows, cells, topics, periods, columns } = content;

const formatTime = (seconds) => new Date(1000 * seconds).toISOString().replace("T", " ");
const parseDay = (date) => Date.parse(date) / 1000 / SECONDS_PER_DAY;
const periodDays = periods.map(({ start, end }) => [parseDay(start), parseDay(end)]);

export const getDay = (row) => (rows.times[row] === null ? null : Math.floor(rows.times[row] / SECONDS_PER_DAY));
export const formatRowDate = (row) => (rows.times[row] === null ? "" : formatTime(rows.times[row]).slice(0, content.dateLength));
export const overlapsPeriod = (period, { firstDay, lastDay }) => periodDays[period][1] >= firstDay && periodDays[period][0] <= lastDay;
export const getTopic = (row) => cells.topics[rows.cells[row]];
export const getValue = (row, column) => columns[column].values[cells.values[column][rows.cells[row]]];
export const getDisplayText = (row) => rows.texts[row].split(COLUMN_SEPARATOR).filter(Boolean).join(" · ");

/** Normalize `text` for search: fold case, accents, character width and apostrophe variants. */
function foldText(text) {
  const lowerCase = text.toLowerCase();
  return /[^ -~]/.test(lowerCase) ? lowerCase.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").replaceAll("’", "'").replaceAll("ς", "σ") : lowerCase;
}

let foldedTexts;

export function getFoldedTexts() {
  foldedTexts ??= rows.texts.map((_, row) => foldText(getDisplayText(row)));
  return foldedTexts;
}

/** Return a pattern for each word and quoted phrase of `query`. In scripts that use spaces, it matches only at a word's start. */
function parseTerms(query) {
  const terms = [...foldText(query).matchAll(/["“”]([^"“”]*)["“”]?|[^\s"“”]+/g)].map((match) => (match[1] ?? match[0]).trim());
  return terms.filter(Boolean).map((term) => {
    const needsBoundary = /^[\p{L}\p{N}]/u.test(term) && !UNSPACED_SCRIPT.test(term);
    const boundary = needsBoundary ? "(?<![\\p{Ll}\\p{N}])" : "";
    const source = term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+");
    return { prefix: term.split(/\s/)[0], pattern: new RegExp(boundary + source, "gu") };
  });
}

/** Split `text` into strings, of which those at odd indices match one of `terms`. */
export function splitAtMatches(text, terms) {
  if (!terms.length) return [text];
  const characters = [...text];
  const foldedCharacters = characters.map(foldText);
  const characterIndices = foldedCharacters.flatMap((folded, index) => Array(folded.length).fill(index));
  const isMatched = new Uint8Array(characters.length);
  for (const { pattern } of terms) {
    for (const match of foldedCharacters.join("").matchAll(pattern)) {
      isMatched.fill(1, characterIndices[match.index], characterIndices[match.index + match[0].length - 1] + 1);
    }
  }
  const segments = [""];
  for (const [index, character] of characters.entries()) {
    if (isMatched[index] === segments.length % 2) segments.push("");
    segments[segments.length - 1] += character;
  }
  return segments;
}

/** Convert the URL's state to a filter. An absent or invalid index is null. */
export function parseFilter(state) {
  const parseIndex = (value, list) => (/^\d+$/.test(value ?? "") && value < list.length ? Number(value) : null);
  const parseBound = (value, fallback) => (Number.isNaN(parseDay(value)) ? fallback : parseDay(value));
  return {
    terms: parseTerms(state.q ?? ""),
    topic: parseIndex(state.topic, topics),
    values: columns.map(({ values }, column) => parseIndex(state[`column${column}`], values)),
    firstDay: parseBound(state.from, -Infinity),
    lastDay: parseBound(state.to, Infinity),
    point: parseIndex(state.point, content.map.rows),
    duplicateGroup: parseIndex(state.repeat, content.duplicates),
    breakdownColumn: parseIndex(state.by, columns) ?? 0,
  };
}

/**
 * Return the rows that match `filter`, and the counts for each chart. A chart ignores the filter on its own dimension.
 * `rowsOfAllTopics` match every filter but the topic.
 * `isExact` is false if the counts cover only the sample, as for a keyword or for a date range that splits a period.
 */
export function applyFilter({ terms, topic, values, firstDay, lastDay }) {
  const createZeros = (length) => Array(length).fill(0);
  const counts = {
    total: 0,
    byTopic: createZeros(topics.length),
    byPeriod: createZeros(periods.length),
    periodTotals: createZeros(periods.length),
    byTopicAndPeriod: topics.map(() => createZeros(periods.length)),
    byValue: columns.map((column) => createZeros(column.values.length)),
    byTopicAndValue: columns.map((column) => topics.map(() => createZeros(column.values.length))),
  };
  const hasDateFilter = firstDay > -Infinity || lastDay < Infinity;
  const isInDateRange = (day) => !hasDateFilter || (day !== null && firstDay <= day && day <= lastDay);

  /** Add `weight` rows of `cell` to `counts`, and return whether they match every filter but the topic. */
  function addCell(cell, weight, matchesDate) {
    const cellTopic = cells.topics[cell];
    const period = cells.periods[cell];
    const matchesTopic = topic === null || topic === cellTopic;
    let mismatchCount = 0;
    let mismatchedColumn = -1;
    for (let column = 0; column < columns.length; column++) {
      if (values[column] === null || values[column] === cells.values[column][cell]) continue;
      mismatchCount++;
      mismatchedColumn = column;
    }
    for (let column = 0; matchesDate && column < columns.length; column++) {
      if (mismatchCount > Number(column === mismatchedColumn)) continue;
      if (matchesTopic) counts.byValue[column][cells.values[column][cell]] += weight;
      if (cellTopic >= 0) counts.byTopicAndValue[column][cellTopic][cells.values[column][cell]] += weight;
    }
    if (mismatchCount) return false;
    if (period >= 0 && matchesTopic) counts.byPeriod[period] += weight;
    if (period >= 0 && cellTopic >= 0) counts.byTopicAndPeriod[cellTopic][period] += weight;
    if (matchesDate && cellTopic >= 0) counts.byTopic[cellTopic] += weight;
    if (matchesDate && matchesTopic) counts.total += weight;
    return matchesDate;
  }

  const splitsPeriod = periodDays.some(([start, end]) => (start < firstDay && firstDay <= end) || (start <= lastDay && lastDay < end));
  const canCountByCell = content.isSample && !terms.length && (!hasDateFilter || (periods.length > 0 && !splitsPeriod));
  const addPeriodTotal = (cell, weight) => {
    // A topic's share is of the texts that have words.
    if (cells.periods[cell] >= 0 && (topic === null || cells.topics[cell] >= 0)) counts.periodTotals[cells.periods[cell]] += weight;
  };
  let rowsOfAllTopics;
  if (canCountByCell) {
    const isCellMatched = cells.counts.map((count, cell) => {
      addPeriodTotal(cell, count);
      return addCell(cell, count, isInDateRange(periodDays[cells.periods[cell]]?.[0] ?? null));
    });
    rowsOfAllTopics = [...rows.cells.keys()].filter((row) => isCellMatched[rows.cells[row]]);
  } else {
    const texts = terms.length ? getFoldedTexts() : [];
    rowsOfAllTopics = [...rows.cells.keys()].filter((row) => {
      addPeriodTotal(rows.cells[row], 1);
      const hasTerms = terms.every(({ prefix, pattern }) => texts[row].includes(prefix) && texts[row].search(pattern) >= 0);
      return hasTerms && addCell(rows.cells[row], 1, isInDateRange(getDay(row)));
    });
  }
  const matchingRows = rowsOfAllTopics.filter((row) => topic === null || getTopic(row) === topic);
  return { matchingRows, rowsOfAllTopics, counts, isExact: canCountByCell || !content.isSample };
}

const formulaCells = new Set(content.formulaCells);

/** Quote a CSV cell. A leading apostrophe keeps a spreadsheet from evaluating text as a formula. */
function formatCsvCell(value) {
  return `"${formulaCells.has(value) ? "'" : ""}${String(value).replaceAll('"', '""')}"`;
}

/** Return `listedRows` as CSV, with a byte order mark so that Excel reads it as UTF-8. */
export function formatCsv(listedRows) {
  const formatRow = (row) => [
    rows.numbers[row],
    ...rows.texts[row].split(COLUMN_SEPARATOR),
    ...(content.dateLength ? [formatRowDate(row)] : []),
    ...columns.map((_, column) => getValue(row, column)),
    getTopic(row) === content.unmatchedTopic ? "" : (topics[getTopic(row)]?.name ?? ""),
  ];
  const lines = [content.csvHeader, ...listedRows.map(formatRow)].map((line) => line.map(formatCsvCell).join(","));
  return `\ufeff${lines.join("\r\n")}\r\n`;
}
