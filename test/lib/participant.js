// Runs the receiver's requests in a database, one after another, through psql.
'use strict';

const { spawn } = require('child_process');
const readline = require('readline');

// Returns call(name, body), which resolves to the value of the SQL function once it has committed.
module.exports = function connect(conninfo) {
  const psql = spawn('psql', ['-XAtq', '--set=ON_ERROR_STOP=1', conninfo], {
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const waiting = [];
  readline.createInterface({ input: psql.stdout }).on('line', (line) => waiting.shift()(line));
  psql.on('exit', () => process.exit(1));

  return (name, body) =>
    new Promise((resolve) => {
      waiting.push(resolve);
      psql.stdin.write(`SELECT ${name}('${body.replaceAll("'", "''")}');\n`, 'latin1');
    });
};
