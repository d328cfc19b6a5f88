// What librdkafka's mock cluster lacks, for relay.js: SASL PLAIN and SCRAM (RFC 4616 and 5802), and
// an advertised address other than its own. The options are username, password and advertise;
// cluster, with the target, port and advertise of each of several brokers; and strict, to compare
// SCRAM's nonce exactly, as Kafka 4 does.
'use strict';

const crypto = require('node:crypto');

const SASL_HANDSHAKE = 17;
const API_VERSIONS = 18;
const SASL_AUTHENTICATE = 36;
const METADATA = 3;
const AUTHENTICATION_FAILED = 58;
const ITERATIONS = 4096;

const int16 = (n) => Buffer.from([n >> 8, n]);
const int32 = (n) => Buffer.from([n >> 24, n >> 16, n >> 8, n]);
const sized = (int, bytes) => Buffer.concat([int(bytes.length), Buffer.from(bytes)]);
const frame = (...parts) => sized(int32, Buffer.concat(parts));

function eachFrame(handle) {
  let rest = Buffer.alloc(0);
  return (bytes) => {
    rest = Buffer.concat([rest, bytes]);
    while (rest.length >= 4 && rest.length >= 4 + rest.readInt32BE()) {
      const end = 4 + rest.readInt32BE();
      handle(rest.subarray(4, end));
      rest = rest.subarray(end);
    }
  };
}

// A mechanism yields its challenges, and returns its last words, or null to refuse.
function* plain({ username, password }) {
  return (yield) === `\0${username}\0${password}` ? '' : null;
}

function* scram({ username, password, strict }, hash) {
  const hmac = (key, text) => crypto.createHmac(hash, key).update(text).digest();
  const digest = (bytes) => crypto.createHash(hash).update(bytes).digest();
  const [opening, user, nonce] = /n=([^,]*),r=([^,]*)/.exec(yield);
  const salt = crypto.randomBytes(16);
  const challenge = `r=${nonce}front,s=${salt.toString('base64')},i=${ITERATIONS}`;
  const [response, proof] = (yield challenge).split(',p=');
  const dialogue = [opening, challenge, response].join();
  const salted = crypto.pbkdf2Sync(password, salt, ITERATIONS, digest('').length, hash);
  const key = hmac(salted, 'Client Key');
  const expected = hmac(digest(key), dialogue).map((byte, i) => byte ^ key[i]);
  if (strict && !response.endsWith(`,r=${nonce}front`)) return null;
  if (user !== username || proof !== expected.toString('base64')) return null;
  return `v=${hmac(hmac(salted, 'Server Key'), dialogue).toString('base64')}`;
}

function withSaslVersions(answer) {
  if (answer.readInt16BE(4) !== 0) return answer;
  const added = [SASL_HANDSHAKE, 0, 1, SASL_AUTHENTICATE, 0, 0].map(int16);
  const count = int32(answer.readInt32BE(6) + 2);
  return Buffer.concat([answer.subarray(0, 6), count, ...added, answer.subarray(10)]);
}

// Both hosts have the same length.
function withAddress(answer, { target, port, kafka }) {
  const address = (host, number) => Buffer.concat([Buffer.from(host), int32(number)]);
  for (const broker of kafka.cluster ?? [{ target, port, advertise: kafka.advertise }]) {
    const at = answer.indexOf(address('127.0.0.1', broker.target));
    if (at >= 0) address(broker.advertise ?? '127.0.0.1', broker.port).copy(answer, at);
  }
  return answer;
}

module.exports = (client, broker, options) => {
  const asked = [];
  let mechanism;
  let authenticated = false;

  function choose(name) {
    mechanism = name === 'PLAIN' ? plain(options.kafka) : scram(options.kafka, `sha${name.slice(-3)}`);
    mechanism.next();
    return [int16(0), int32(1), sized(int16, name)];
  }

  function authenticate(message) {
    const { value, done } = mechanism.next(message);
    authenticated = done && value !== null;
    return value === null
      ? [int16(AUTHENTICATION_FAILED), sized(int16, 'Invalid username or password'), int32(0)]
      : [int16(0), int16(-1), sized(int32, value)];
  }

  const request = eachFrame((bytes) => {
    const api = bytes.readInt16BE();
    const body = bytes.subarray(10 + bytes.readInt16BE(8));
    const reply = (parts) => client.write(frame(bytes.subarray(4, 8), ...parts));
    if (api === SASL_HANDSHAKE) reply(choose(body.toString('utf8', 2)));
    else if (api === SASL_AUTHENTICATE) reply(authenticate(body.toString('utf8', 4)));
    else if (api !== API_VERSIONS && !authenticated) client.destroy();
    else {
      asked.push(api);
      broker.write(frame(bytes));
    }
  });

  const answer = eachFrame((bytes) => {
    const rewrite = { [API_VERSIONS]: withSaslVersions, [METADATA]: withAddress }[asked.shift()];
    client.write(frame(rewrite ? rewrite(bytes, options) : bytes));
  });

  return { request, answer };
};
