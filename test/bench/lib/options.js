// What options cost, on small and large inputs, each beside the same work without it.
import { formatNumber } from './report.js';
import { alternate, median } from './statistics.js';

/** @typedef {import('./trial.js').Side & {beside?: Variant}} Variant */
/** @typedef {{name: string, bytes: number, count: number}} Size */

/**
 * @param {string} title
 * @param {Variant[]} variants the first is the baseline of those that name none
 * @param {Size[]} sizes
 * @param {(variant: Variant, size: Size) => Promise<number>} measure gives a rate
 * @returns {Promise<import('./report.js').Result>}
 */
export async function compareOptions(title, variants, sizes, measure) {
  const columns = [];
  for (const size of sizes) columns.push(await alternate(variants, (variant) => measure(variant, size)));
  const cells = (variant, figures) => {
    const rate = median(figures, variant);
    return [`${formatNumber(rate)}/s`, `${(rate / median(figures, variant.beside ?? variants[0])).toFixed(2)}x`];
  };
  const line = (variant) => [variant.name, ...columns.flatMap((figures) => cells(variant, figures))];
  return { title, table: [['', ...sizes.flatMap(({ name }) => [name, ''])], ...variants.map(line)] };
}
