// Runs the rows named in the arguments, or all. A row is a file rows/NN-NAME.js whose default
// export yields its results. A missed target is printed; a lost message or an error ends the run.
import { readdirSync } from 'node:fs';
import { describeEnvironment } from './lib/environment.js';
import { formatResult, formatSummary } from './lib/report.js';

const directory = new URL('rows/', import.meta.url);
const files = new Map(
  readdirSync(directory)
    .sort()
    .map((file) => [file.replace(/^\d+-|\.js$/g, ''), new URL(file, directory)]),
);

const names = process.argv.length > 2 ? process.argv.slice(2) : [...files.keys()];
const unknown = names.find((name) => !files.has(name));
if (unknown !== undefined) {
  console.error(
    `error: no row is named "${unknown}"; the rows are ${[...files.keys()].join(', ')}`,
  );
  process.exit(2);
}

console.log(`\n${await describeEnvironment()}`);
const results = [];
for (const name of names) {
  console.log(`\n== ${name}`);
  const { default: row } = await import(files.get(name));
  for await (const result of row()) {
    console.log(formatResult(result));
    results.push(result);
  }
}
console.log(`\n${formatSummary(results)}`);
