// A PostgreSQL server that is a child of this process, reachable through a socket in its directory.
import { randomBytes } from 'node:crypto';
import { EventEmitter } from 'node:events';
import fs from 'node:fs';
import readline from 'node:readline';

import { isRunning, launch, PATIENCE_MS, run, until } from './tools.mjs';

// The proxies open the servers to loopback, where this name serves as a password.
export const USER = `u${randomBytes(12).toString('hex')}`;

// A killed process loses nothing that fsync would have saved.
const COMMON_SETTINGS = {
  listen_addresses: '',
  lc_messages: 'C',
  fsync: 'off',
  shared_buffers: '32MB',
  dynamic_shared_memory_type: 'mmap',
  max_prepared_transactions: 200,
  max_wal_size: '96MB',
  min_wal_size: '32MB',
  log_line_prefix: '%m [%p] %b: ',
  log_min_error_statement: 'panic',
  log_checkpoints: 'off',
};

function parentOf(pid) {
  try {
    return Number(fs.readFileSync(`/proc/${pid}/status`, 'utf8').match(/^PPid:\s*(\d+)/m)[1]);
  } catch {
    return null;
  }
}

/** Emits "line" for each line of its log. */
export class Server extends EventEmitter {
  #isUp = false;

  constructor(directory) {
    super();
    this.directory = directory;
    this.disk = `${directory}/disk`;
    this.data = `${this.disk}/data`;
    this.socket = `${directory}/.s.PGSQL.5432`;
    this.conninfo = `host=${directory} port=5432 user=${USER} dbname=postgres`;
    fs.mkdirSync(this.disk, { recursive: true });
    this.log = fs.openSync(`${directory}.log`, 'a');
  }

  async mountDisk() {
    await run('mount', ['-t', 'tmpfs', 'soak', this.disk]);
  }

  /** Fails if more than that is in use. */
  async resizeDisk(bytes) {
    await run('mount', ['--options-mode=ignore', '-o', `remount,size=${bytes}`, this.disk]);
  }

  async create() {
    const options = ['--no-sync', '--auth=trust', '--encoding=UTF8', '--locale=C'];
    await run('initdb', [...options, `--username=${USER}`, this.data]);
    this.configure(COMMON_SETTINGS);
    await this.ready();
  }

  async becomeStandbyOf(primary) {
    fs.rmSync(this.data, { recursive: true, force: true });
    const options = ['--no-sync', '--no-manifest', '--checkpoint=fast', '--wal-method=fetch'];
    await run('pg_basebackup', [...options, '-d', primary.conninfo, '-D', this.data]);
    fs.writeFileSync(`${this.data}/standby.signal`, '');
    await this.ready();
  }

  configure(settings) {
    const lines = Object.entries(settings).map(([name, value]) => `${name} = '${value}'\n`);
    fs.appendFileSync(`${this.data}/postgresql.conf`, lines.join(''));
  }

  #start() {
    this.#isUp = false;
    const args = ['-D', this.data, '-k', this.directory, '-p', '5432'];
    this.postmaster = launch('postgres', args, ['ignore', 'ignore', 'pipe'], 'SIGQUIT');
    readline.createInterface({ input: this.postmaster.stderr }).on('line', (line) => {
      fs.writeSync(this.log, `${line}\n`);
      if (/ready to accept/.test(line)) this.#isUp = true;
      if (/terminating any other active|shutdown request/.test(line)) this.#isUp = false;
      this.emit('line', line);
    });
  }

  /** Starts it as often as it takes: it refuses while processes of the last one are left. */
  ready() {
    return until(`${this.directory} accepts connections`, () => {
      if (!isRunning(this.postmaster)) this.#start();
      return this.#isUp;
    });
  }

  async stop(signal) {
    this.postmaster.kill(signal);
    await until('the postmaster has exited', () => !isRunning(this.postmaster));
  }

  /** These sessions wait for no standby, since there may be none just now. */
  psql(args, options = {}) {
    const env = { ...process.env, PGOPTIONS: '-c synchronous_commit=local' };
    return run('psql', ['-XAtq', '--set=ON_ERROR_STOP=1', this.conninfo, ...args], { env, ...options });
  }

  sql(query) {
    return this.psql(['-c', query], { timeout: PATIENCE_MS });
  }

  /** Resolves to the processes of that type, oldest first, once there is one. */
  async processes(type = '%') {
    const query = `SELECT pid FROM pg_stat_activity
      WHERE backend_type LIKE '${type}' AND pid <> pg_backend_pid() AND datname IS DISTINCT FROM 'template1'
      ORDER BY backend_start`;
    return (await until(`a ${type} runs`, () => this.sql(query))).split('\n').map(Number);
  }

  /** Once the postmaster has stopped, and so can start no more. */
  async lastChildren() {
    const status = `/proc/${this.postmaster.pid}/status`;
    await until('the postmaster has stopped', () => /^State:\s*T/m.test(fs.readFileSync(status, 'utf8')), 1);
    return fs.readdirSync('/proc').map(Number).filter((pid) => pid && this.hasChild(pid));
  }

  hasChild(pid) {
    return parentOf(pid) === this.postmaster.pid;
  }

  /** False if the process has left already. */
  signalChild(pid, signal) {
    try {
      return this.hasChild(pid) && process.kill(pid, signal);
    } catch {
      return false;
    }
  }

  /** Calls back for each line that matches, until the returned function is called. */
  watch(pattern, callback) {
    const listener = (line) => pattern.test(line) && callback(line);
    this.on('line', listener);
    return () => this.off('line', listener);
  }
}

/** In kilobytes, without the shared buffers that the process has touched. */
export function privateMemory(pid) {
  return Number(fs.readFileSync(`/proc/${pid}/status`, 'utf8').match(/^RssAnon:\s*(\d+)/m)[1]);
}
