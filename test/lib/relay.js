// Stands between a sink and its broker, and fails on command. Usage: node relay.js OPTIONS
//
// The options, in JSON, are port, host, target (a port), tls, and kafka for kafka_front.js. Each line
// of standard input is a command such as ["stall", 1000], and gets a line of JSON in reply.
'use strict';

const fs = require('node:fs');
const net = require('node:net');
const readline = require('node:readline');
const tls = require('node:tls');
const { once } = require('node:events');
const kafkaFront = require('./kafka_front.js');

const options = JSON.parse(process.argv[2]);
const hosts = [options.host ?? '127.0.0.1', ...(options.kafka?.advertise === '127.0.0.2' ? ['127.0.0.2'] : [])];
const clients = new Set();
const accepted = Object.fromEntries(hosts.map((host) => [host, 0]));
const withheld = [];
let allowance = Infinity;
let muted = new Set();

function serve(client) {
  const broker = net.connect({ host: '127.0.0.1', port: options.target, noDelay: true });
  const protocol = options.kafka
    ? kafkaFront(client, broker, options)
    : { request: (bytes) => broker.write(bytes), answer: (bytes) => client.write(bytes) };

  function forward(bytes) {
    const passing = Math.min(allowance, bytes.length);
    allowance -= passing;
    if (passing > 0) protocol.request(bytes.subarray(0, passing));
    if (passing === bytes.length) return;
    client.pause();
    withheld.push(() => {
      client.resume();
      forward(bytes.subarray(passing));
    });
  }

  accepted[client.localAddress]++;
  clients.add(client.setNoDelay());
  client.on('data', forward).on('error', () => {});
  client.on('close', () => {
    clients.delete(client);
    broker.destroy();
  });
  broker.on('data', (bytes) => muted.has(client) || protocol.answer(bytes)).on('error', () => {});
  broker.on('close', () => client.destroySoon());
}

function createServer() {
  if (!options.tls) return net.createServer(serve);
  const files = Object.entries(options.tls).map(([name, path]) => [name, fs.readFileSync(path)]);
  return tls.createServer({ ...Object.fromEntries(files), requestCert: true }, serve);
}

const servers = hosts.map(createServer);

const commands = {
  up: () =>
    Promise.all(servers.map((each, i) => once(each.listen(options.port, hosts[i]), 'listening'))),
  down() {
    servers.forEach((server) => server.close());
    return commands.cut();
  },
  cut: () => Promise.all([...clients].map((client) => once(client.destroy(), 'close'))),

  // Lets so many more bytes through to the broker, and then reads no more.
  stall: (bytes) => (allowance = bytes),
  // Drops the broker's answers on the connections that are open now.
  mute() {
    muted = new Set(clients);
  },
  release() {
    allowance = Infinity;
    withheld.splice(0).forEach((resume) => resume());
  },
  counts: () => ({ ...accepted, open: clients.size, stalled: withheld.length }),
};

async function main() {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [name, argument] = JSON.parse(line);
    console.log(JSON.stringify((await commands[name](argument)) ?? null));
  }
  process.exit();
}

main();
