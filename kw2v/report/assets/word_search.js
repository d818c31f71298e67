// Query parsing, nearest neighbours and spelling suggestions over the vectors that the words page embeds.

import { content } from "./dom.js";

const MAX_INT16 = 2 ** 15 - 1;
const { words, tokenizer } = content;

function decodeArray(base64, ArrayType) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return new ArrayType(bytes.buffer);
}

const directions = decodeArray(content.directions, Int16Array);
const norms = decodeArray(content.norms, Float32Array);
const dim = directions.length / words.length;

function foldCase(text) {
  const characters = [...text].map((character) => tokenizer.replacements[character] ?? character);
  return characters.join("").normalize("NFKD").toLowerCase().replaceAll("ς", "σ");
}

const foldedWords = words.map(foldCase);
// Later entries override earlier ones, so exact spellings take precedence over folded ones, and frequent words over rare ones.
const rowByWord = new Map([foldedWords, words].flatMap((list) => list.map((word, row) => [word, row]).reverse()));

/** Tokenize a string without white space, as the model's tokenizer does. */
function tokenize(preToken) {
  if (rowByWord.has(preToken)) return [preToken];
  let text = foldCase(preToken);
  for (const [guard, rewrites] of tokenizer.stages) {
    if (!new RegExp(...guard).test(text)) continue;
    for (const [pattern, replacement] of rewrites) text = text.replace(new RegExp(...pattern), replacement);
  }
  const tokens = text.split(/\s+/).filter(Boolean);
  // The tokenizer marks a long number or an e-mail address as an overlong token.
  return tokens.some((token) => token.length > tokenizer.maxTokenLength) ? [preToken] : tokens;
}

function joinPhrases(tokens) {
  const joinedTokens = [];
  for (let start = 0; start < tokens.length; ) {
    const getPhrase = (size) => foldCase(tokens.slice(start, start + size).join("_"));
    const size = [3, 2].find((candidate) => start + candidate <= tokens.length && rowByWord.has(getPhrase(candidate))) ?? 1;
    joinedTokens.push(size > 1 ? getPhrase(size) : tokens[start]);
    start += size;
  }
  return joinedTokens;
}

/** Split `-man`, `+woman` and `king-man+woman` at their signs. Do not split vocabulary words or hyphenated words such as `well-known`. */
function splitAtSigns(preToken) {
  if (rowByWord.has(foldCase(preToken))) return [preToken];
  return preToken.split(/.\+[^+]/.test(preToken) ? /([-−+])/ : /^([-−+])/).filter(Boolean);
}

/** Parse a query such as `new york - usa + france` into operands, each `{ sign, tokens }`. */
export function parseQuery(query) {
  if (rowByWord.has(query)) return [{ sign: 1, tokens: [query] }];
  const operands = [{ sign: 1, tokens: [] }];
  for (const preToken of query.split(/\s+/).filter(Boolean).flatMap(splitAtSigns)) {
    if (/^[-−–+]$/.test(preToken)) operands.push({ sign: preToken === "+" ? 1 : -1, tokens: [] });
    else operands.at(-1).tokens.push(...tokenize(preToken));
  }
  return operands.filter(({ tokens }) => tokens.length).map(({ sign, tokens }) => ({ sign, tokens: joinPhrases(tokens) }));
}

/** Format operands as a query, with each token mapped by `formatToken`. */
export function formatQuery(operands, formatToken) {
  const parts = operands.map(({ sign, tokens }) => `${sign > 0 ? "+" : "−"} ${tokens.map(formatToken).join(" ")}`);
  return parts.join(" ").replace(/^\+ /, "");
}

export const getRow = (token) => rowByWord.get(token);

/** Return the signed sum of the operands' directions. An operand's direction is the normalized mean of its rows. */
function computeQueryVector(operands) {
  const queryVector = new Float64Array(dim);
  for (const { sign, rows } of operands) {
    const sum = queryVector.map((_, axis) => rows.reduce((total, row) => total + directions[row * dim + axis] * norms[row], 0));
    const norm = Math.hypot(...sum) || 1;
    for (let axis = 0; axis < dim; axis++) queryVector[axis] += (sign * sum[axis]) / norm;
  }
  return queryVector;
}

/** Return the `count` rows below `rowLimit` with the highest cosine to `operands`, each `{ sign, rows }`. */
export function findNeighbours(operands, count, rowLimit = words.length) {
  const queryVector = computeQueryVector(operands);
  const queryRows = new Set(operands.flatMap(({ rows }) => rows));
  const scale = 1 / (MAX_INT16 * (Math.hypot(...queryVector) || 1));
  const neighbours = [];
  for (let row = 0; row < rowLimit; row++) {
    let dotProduct = 0;
    for (let axis = 0; axis < dim; axis++) dotProduct += directions[row * dim + axis] * queryVector[axis];
    const cosine = dotProduct * scale;
    if ((neighbours.length === count && cosine <= neighbours.at(-1).cosine) || queryRows.has(row)) continue;
    neighbours.push({ row, cosine });
    neighbours.sort((first, second) => second.cosine - first.cosine).splice(count);
  }
  return neighbours;
}

/** Return the optimal string alignment distance, in which a transposition of adjacent characters is one edit. */
function computeEditDistance(first, second) {
  const distances = [Array.from({ length: second.length + 1 }, (_, j) => j)];
  for (let i = 1; i <= first.length; i++) {
    distances.push([i]);
    for (let j = 1; j <= second.length; j++) {
      const isTransposed = i > 1 && j > 1 && first[i - 1] === second[j - 2] && first[i - 2] === second[j - 1];
      const substitution = distances[i - 1][j - 1] + (first[i - 1] === second[j - 1] ? 0 : 1);
      distances[i][j] = Math.min(distances[i - 1][j] + 1, distances[i][j - 1] + 1, substitution, isTransposed ? distances[i - 2][j - 2] + 1 : Infinity);
    }
  }
  return distances[first.length][second.length];
}

/** Return the rows of up to `count` words that start with `token` or are a few edits from it. */
export function suggestSpellings(token, count) {
  // Allow no edits for numbers or tokens of up to two characters, where one edit gives an unrelated token.
  const length = /^\d+$/.test(token) ? 0 : [...token].length;
  const maxEdits = length > 5 ? 2 : Number(length > 2);
  const getDistance = (word) => {
    if (word.startsWith(token)) return Math.min(1, maxEdits);
    return Math.abs(word.length - token.length) > maxEdits ? Infinity : computeEditDistance(token, word);
  };
  const matches = foldedWords.map((word, row) => ({ row, distance: getDistance(word) })).filter(({ distance }) => distance <= maxEdits);
  return matches.sort((first, second) => first.distance - second.distance).slice(0, count).map(({ row }) => row);
}
