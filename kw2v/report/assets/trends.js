// Changes in the topics' shares, and which periods have enough texts for a share to be meaningful.

// A change is marked if the share changes by this factor and by this many standard errors, and rests on this many texts.
const MIN_CHANGE_RATIO = 1.25;
const MIN_CHANGE_Z_SCORE = 3;
const MIN_TEXT_COUNT = 10;
// A period needs this fraction of the size of a typical text's period, but at most MAX_REQUIRED_TEXT_COUNT texts.
const MIN_FRACTION_OF_TYPICAL_PERIOD = 0.2;
const MAX_REQUIRED_TEXT_COUNT = 100;

export const sumValues = (values) => values.reduce((total, value) => total + value, 0);

/**
 * Return the first and the last third of `items` by `getItemDay`, each sorted by day, or null if all are on one day.
 * A day is never divided, so the two sizes are only about equal.
 */
export function selectOuterThirds(items, getItemDay) {
  const itemsByDay = Map.groupBy(items, getItemDay);
  const days = [...itemsByDay.keys()].filter((day) => day !== null).sort((first, second) => first - second);
  if (days.length < 2) return null;
  const takeDays = (availableDays, targetSize) => {
    let size = 0;
    const end = availableDays.findIndex((day, index) => {
      const daySize = itemsByDay.get(day).length;
      size += daySize;
      return index > 0 && size - daySize / 2 > targetSize;
    });
    return availableDays.slice(0, end < 0 ? undefined : end);
  };
  const collectItems = (selectedDays) => selectedDays.flatMap((day) => itemsByDay.get(day));
  const firstDays = takeDays(days.slice(0, -1), collectItems(days).length / 3);
  const lastDays = takeDays(days.slice(firstDays.length).reverse(), collectItems(firstDays).length).reverse();
  return [collectItems(firstDays), collectItems(lastDays)];
}

/** Return the signed z-score of the change in the share of `topic` among `topics`, or 0 if it is too small to mark. */
function scoreChange(topic, topics, before, after) {
  const [beforeTotal, afterTotal] = [before, after].map((counts) => sumValues(topics.map((other) => counts[other])));
  const [beforeShare, afterShare] = [before[topic] / beforeTotal, after[topic] / afterTotal];
  const pooledShare = (before[topic] + after[topic]) / (beforeTotal + afterTotal);
  const zScore = (afterShare - beforeShare) / Math.sqrt(pooledShare * (1 - pooledShare) * (1 / beforeTotal + 1 / afterTotal));
  const ratio = Math.max(beforeShare, afterShare) / Math.min(beforeShare, afterShare);
  return Math.abs(zScore) >= MIN_CHANGE_Z_SCORE && ratio >= MIN_CHANGE_RATIO && Math.max(before[topic], after[topic]) >= MIN_TEXT_COUNT ? zScore : 0;
}

/**
 * Return 1, -1 or 0 for each topic, for a share that clearly rose, fell or did neither between two lists of counts.
 * When one topic grows, every other share falls. So each marked topic, like `excludedTopic`, is removed from the totals
 * before the next is tested.
 */
export function findChanges(before, after, excludedTopic) {
  const allTopics = [...after.keys()];
  const directions = allTopics.map(() => 0);
  let topics = allTopics.filter((topic) => topic !== excludedTopic);
  for (;;) {
    const scores = topics.map((topic) => {
      const score = scoreChange(topic, topics, before, after);
      return score * scoreChange(topic, allTopics, before, after) > 0 ? score : 0;
    });
    // Two topics have opposite scores, and then the rising one is marked.
    const priorities = scores.map((score) => Math.abs(score) + 1e-6 * Math.sign(score));
    const index = priorities.indexOf(Math.max(...priorities));
    if (!scores[index]) return directions;
    directions[topics[index]] = Math.sign(scores[index]);
    topics = topics.toSpliced(index, 1);
  }
}

/** Return whether each period has enough texts for its share to be a peak. `totals` are the periods' text counts. */
export function findReliablePeriods(totals) {
  const typicalTotal = sumValues(totals.map((total) => total * total)) / sumValues(totals);
  const minTotal = Math.max(MIN_TEXT_COUNT, Math.min(MIN_FRACTION_OF_TYPICAL_PERIOD * typicalTotal, MAX_REQUIRED_TEXT_COUNT));
  return totals.map((total) => total >= minTotal);
}
