// The extension's background workers, seen from outside.
import { readFileSync } from 'node:fs';
import { scalar } from './database.js';
import { waitFor } from './wait.js';

// The unit of the times in /proc.
const TICKS_PER_SECOND = 100;

const PIDS = `
  SELECT array_agg(pid) FROM pg_stat_activity
  WHERE backend_type = 'saga_outbox ' || $1 AND datname = current_database()`;

/**
 * Waits until the database has a worker of this kind.
 * @param {import('pg').Client} db
 * @param {'dispatcher' | 'executor'} kind
 * @returns {Promise<number[]>}
 */
export function workerPids(db, kind) {
  return waitFor(`there is a running ${kind}`, () => scalar(db, PIDS, [kind]));
}

/**
 * Shared buffers that a process has touched count in its RSS but are not its own, hence RssAnon.
 * @param {number} pid
 * @returns {number}
 */
export function privateMegabytes(pid) {
  const [, kibibytes] = readFileSync(`/proc/${pid}/status`, 'utf8').match(/^RssAnon:\s*(\d+)/m);
  return (kibibytes * 1024) / 1e6;
}

/**
 * @param {number} pid
 * @returns {number} the time that its main thread has spent on a core
 */
export function cpuSeconds(pid) {
  return parseInt(readFileSync(`/proc/${pid}/schedstat`, 'utf8'), 10) / 1e9;
}

/**
 * @param {number} pid
 * @returns {number} the time that all its threads have spent on cores
 */
export function processSeconds(pid) {
  const afterName = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1);
  const [user, system] = afterName.split(' ').slice(11).map(Number);
  return (user + system) / TICKS_PER_SECOND;
}

/**
 * Node's own figures leave out soft interrupts, in which the kernel does much of its networking.
 * @returns {number} the time that all cores together have spent working, for any process
 */
export function busySeconds() {
  const ticks = readFileSync('/proc/stat', 'utf8').match(/\d+/g).map(Number);
  const [user, nice, system, , , irq, softirq] = ticks;
  return (user + nice + system + irq + softirq) / TICKS_PER_SECOND;
}
