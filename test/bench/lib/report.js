// Prints results.
import { median } from './statistics.js';

/** @typedef {import('./trial.js').Side} Side */

/**
 * A bound on the product's median, as a multiple of a side's median or of a fixed figure.
 * @typedef {object} Target
 * @property {'at least' | 'above' | 'at most' | 'under'} bound
 * @property {number} times
 * @property {Side | {name: string, value: number}} of
 */

/**
 * @typedef {object} Result
 * @property {string} title
 * @property {string} unit
 * @property {Map<Side, number[]>} figures each side's figure in each round, the product first
 * @property {Target} [target]
 */

/** @type {Record<Target['bound'], (ratio: number, times: number) => boolean>} */
const BOUNDS = {
  'at least': (ratio, times) => ratio >= times,
  above: (ratio, times) => ratio > times,
  'at most': (ratio, times) => ratio <= times,
  under: (ratio, times) => ratio < times,
};

/**
 * @param {number} value
 * @returns {string}
 */
export function formatNumber(value) {
  return value.toLocaleString('en-US', {
    maximumSignificantDigits: 3,
    maximumFractionDigits: 0,
    roundingPriority: 'morePrecision',
  });
}

/**
 * @param {Result} result one with a target
 * @returns {{ratio: number, met: boolean}}
 */
function judge({ figures, target }) {
  const [product] = figures.keys();
  const reference = 'value' in target.of ? target.of.value : median(figures, target.of);
  const ratio = median(figures, product) / reference;
  return { ratio, met: BOUNDS[target.bound](ratio, target.times) };
}

/**
 * @param {Result} result
 * @param {Side} side
 * @returns {string}
 */
function formatSide({ figures, unit }, side) {
  const [product] = figures.keys();
  const value = median(figures, side);
  const rounds = figures.get(side);
  const ratio = `${product.name} ${formatNumber(median(figures, product) / value)}x`;
  return [
    `  ${side.name.padEnd(16)}${formatNumber(value).padStart(9)} ${unit.padEnd(5)}`,
    (side === product ? '' : ratio).padEnd(21),
    rounds.length > 1 ? `median of ${rounds.map(formatNumber).join('; ')}` : '',
  ]
    .join('  ')
    .trimEnd();
}

/**
 * @param {Result} result
 * @returns {string}
 */
export function formatResult(result) {
  const lines = [...result.figures.keys()].map((side) => formatSide(result, side));
  if (result.target) {
    const { bound, times, of } = result.target;
    const { ratio, met } = judge(result);
    const verdict = met ? 'met' : 'MISSED';
    lines.push(`  target: ${bound} ${times}x ${of.name}; got ${formatNumber(ratio)}x: ${verdict}`);
  }
  return [result.title, ...lines].join('\n');
}

/**
 * @param {Result[]} results
 * @returns {string}
 */
export function formatSummary(results) {
  const judged = results.filter((result) => result.target);
  const missed = judged.filter((result) => !judge(result).met);
  return [
    `Met ${judged.length - missed.length} of ${judged.length} targets ` +
      `in ${Math.round(process.uptime())} s.`,
    ...missed.map(({ title }) => `  missed: ${title}`),
  ].join('\n');
}
