// Everything that takes part in a run:
//
//   clients ──► primary ──proxy──► standby
//                  ├───────────────► services (sinks "calm" and "dead")
//                  ├──────proxy────► services (other HTTP sinks, the bank)
//                  ├──────proxy────► away (postgres sinks)
//                  └──────proxy────► managed (the source) ──proxy──► its standby
//                                       ▲
//                                    clients
import { Load } from './load.mjs';
import { nextArrival } from './mishaps.mjs';
import { Proxy } from './proxy.mjs';
import { OWNER, routes } from './routes.mjs';
import { privateMemory, Server, USER } from './server.mjs';
import { Services } from './services.mjs';
import { beside, Dice, PATIENCE_MS, sleep } from './tools.mjs';

// With a lazy WAL writer, a crash takes back the asynchronous commits that nobody has flushed.
const PRODUCER_SETTINGS = {
  'soak.topic_shares': '{0, 0.02, 0.08, 0.18, 0.28, 0.43, 0.65}', // see produce()
  wal_writer_delay: '10s',
  wal_keep_size: '128MB',
  wal_retrieve_retry_interval: '30ms',
};
const SETTINGS = { shared_preload_libraries: 'saga_outbox', max_worker_processes: 16, 'saga_outbox.retention': '1s' };

// The windows of all sinks may hold 64 MB.
const MEMORY_LIMIT_KB = 128 * 1024;

const MOST_DISPATCHERS = 4;

const TROUBLE = /terminated by signal|TRAP:|PANIC:|saga_outbox \w+: (ERROR|FATAL|WARNING):/;
const OUR_DOING =
  /signal 9|No space left|wrote only|fault point|administrator command|postmaster exit|terminating connection because/;

// pg_repack tries for its locks with a time-out, and the clients of the round before were killed.
const HARMLESS = /due to (statement|lock) timeout|connection to client lost/;

export class World {
  peakMemory = 0;
  resizes = 0;
  #isStopping = false;

  constructor(directory, history, seed) {
    Object.assign(this, { directory, history });
    this.dice = (purpose) => new Dice(seed, purpose);
    this.load = new Load(this, this.dice('load'));
  }

  /** Options: faultRate; and optionally library (a variant's directory), standby, ownDisks, settings. */
  async create({ faultRate, library, standby, ownDisks, settings }) {
    this.primary = await this.#addServer('first', ownDisks);
    this.away = await this.#addServer('away');
    this.managed = await this.#addServer('managed_first');
    await this.#connect(faultRate);
    await Promise.all(this.servers.map((server) => server.create()));
    await this.#installManaged(standby);
    await this.away.psql(['--set=sink=postgres', '-f', beside('participant.sql')]);
    await this.#install(library, standby, settings);
    if (!standby) return;
    this.standby = await this.#addServer('second', ownDisks);
    this.managedStandby = await this.#addServer('managed_second');
    await Promise.all([this.standby.becomeStandbyOf(this.primary), this.managedStandby.becomeStandbyOf(this.managed)]);
  }

  async #addServer(name, ownDisk) {
    const server = new Server(`${this.directory}/${name}`);
    if (ownDisk) await server.mountDisk();

    // PostgreSQL aborts a process that has no room for WAL.
    let outOfRoom;
    server.watch(/PANIC:.*No space left/, (line) => (outOfRoom = line.match(/\[(\d+)]/)[1]));
    server.watch(TROUBLE, (line) => {
      if (line.includes(`(PID ${outOfRoom}) was terminated by signal 6`)) return;
      if (!OUR_DOING.test(line)) this.history.record('findings', 7, 'a process failed by itself', line);
    });
    return server;
  }

  // A standby takes a minute to notice silence, so only failovers drop its data.
  async #connect(rate) {
    const proxy = (name, target, options) =>
      new Proxy({ target, rate, dice: this.dice(name), ...options }).listen();
    const replication = { rate: rate / 10, faults: ['delayed', 'reset', 'truncated'] };
    this.services = await new Services(this.history, this.dice('services')).listen();
    this.proxies = {
      http: await proxy('http', () => ({ host: '127.0.0.1', port: this.services.port })),
      postgres: await proxy('postgres', () => ({ path: this.away.socket })),
      source: await proxy('source', () => ({ path: this.managed.socket })),
      replication: await proxy('replication', () => ({ path: this.primary.socket }), replication),
      managedReplication: await proxy('managed replication', () => ({ path: this.managed.socket }), replication),
    };
  }

  /** The proxy is that of its standby, if it will have one. */
  async #restartAsProducer(place, proxy, settings) {
    await this[place].stop('SIGINT');
    this[place].configure({
      ...PRODUCER_SETTINGS,
      ...settings,
      'soak.place': place,
      ...(proxy && {
        synchronous_standby_names: '*',
        primary_conninfo: `host=127.0.0.1 port=${proxy.port} user=${USER} sslmode=disable`,
      }),
    });
    await this[place].ready();
  }

  async #installManaged(standby) {
    const files = ['../../sql/producer/install.sql', 'producer.sql', 'managed.sql'].flatMap((file) => ['-f', beside(file)]);
    await this.managed.sql(`CREATE ROLE ${OWNER} LOGIN; ALTER DATABASE postgres OWNER TO ${OWNER}`);
    await this.managed.psql(['-c', `SET ROLE ${OWNER}`, ...files]);
    await this.#restartAsProducer('managed', standby && this.proxies.managedReplication);
  }

  async #install(library, standby, settings) {
    const { primary, proxies } = this;
    const ports = { direct: this.services.port, http: proxies.http.port, postgres: proxies.postgres.port, source: proxies.source.port };
    const files = ['participant.sql', 'producer.sql', 'application.sql'].flatMap((file) => ['-f', beside(file)]);
    await primary.psql(['--set=sink=sql', ...files]);

    // Where nothing is dropped, a short timeout could only make a busy machine busier.
    await primary.sql(routes(ports, proxies.http.rate > 0 ? '1s' : '30s'));
    await primary.sql('SELECT poison(); INSERT INTO stock SELECT generate_series(0, 639), 0');

    // Without a directory in their names, functions and workers find the library by the search path.
    if (library) {
      await primary.sql(`UPDATE pg_proc SET probin = 'saga_outbox' WHERE probin = '$libdir/saga_outbox'`);
    }
    await this.#restartAsProducer('primary', standby && proxies.replication, {
      ...SETTINGS,
      ...settings,
      dynamic_library_path: library ? `${library}:$libdir` : '$libdir',
    });
  }

  get servers() {
    return [this.primary, this.standby, this.away, this.managed, this.managedStandby].filter(Boolean);
  }

  get producers() {
    return [this.primary, this.managed];
  }

  /** Lets something happen while the load runs, and brings everything back afterwards. */
  async suffer(name, mishap) {
    const began = Date.now();
    await mishap(this);
    await this.#recover();
    this.history.record('mishaps', name, began, Date.now());
  }

  async #recover() {
    await this.load.stop();
    await Promise.all(this.servers.map((server) => server.ready()));
    await this.load.clearUp();
    await this.services.catchUp();
  }

  /** As suffer(), but clients must not fail, and its record covers no time and so excuses no repeat. */
  async maintain(name, work) {
    const unwatch = this.primary.watch(/client backend: (ERROR|FATAL):/, (line) => {
      if (!HARMLESS.test(line)) this.history.record('findings', 7, 'maintenance made a client fail', `${name}: ${line}`);
    });
    await work();
    await nextArrival(this);
    unwatch();
    await this.#recover();
    this.history.record('mishaps', name, 0, 0);
  }

  /** Keeps changing the number of dispatchers, which is no mishap and so may repeat nothing. */
  async keepResizing() {
    const dice = this.dice('resizes');
    for (let size = 0; !this.#isStopping; await sleep(100 + dice.below(1400))) {
      size = (size + 1 + dice.below(MOST_DISPATCHERS - 1)) % MOST_DISPATCHERS;
      const change = ['-c', `ALTER SYSTEM SET saga_outbox.dispatchers = ${size + 1}`, '-c', 'SELECT pg_reload_conf()'];
      await this.primary.psql(change).then(() => this.resizes++, Boolean);
    }
  }

  async noteMemory() {
    const [dispatcher] = await this.primary.processes('saga_outbox dispatcher');
    const used = privateMemory(dispatcher);
    this.peakMemory = Math.max(this.peakMemory, used);
    if (used > MEMORY_LIMIT_KB) this.history.record('findings', 7, 'memory is not bounded', `${used} kB`);
  }

  /**
   * Waits for as long as the work gets less.  The dead sink stays dead, the poisoned key poisoned,
   * and a transaction open.
   */
  async settle() {
    const { primary, managed, load } = this;
    Object.values(this.proxies).forEach((proxy) => (proxy.rate = 0));
    await load.stop();
    await load.clearUp();
    await managed.sql('SELECT signal_all()');
    load.consume();
    load.leaveTransactionOpen();
    for (let least = Infinity, since = Date.now(); least > 0 && Date.now() < since + PATIENCE_MS; ) {
      await sleep(200);
      const untaken = Number(await managed.sql('SELECT count(*) FROM saga_outbox_producer.outbox'));
      const left = untaken + Number(await primary.sql('TABLE work_left'));
      if (left < least) [least, since] = [left, Date.now()];
    }
    await load.stop();
  }

  async stop() {
    this.#isStopping = true;
    await this.load.stop();
    await Promise.all(this.servers.map((server) => server.stop('SIGQUIT')));
  }
}
