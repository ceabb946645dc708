// Computes all the time, and keeps a little of what it allocates, so scavenges have work to share.
const crypto = require('crypto');

const block = Buffer.alloc(1 << 20);
const recent = new Array(25);

console.log('ready');
for (let round = 0; ; round++) {
  const digest = crypto.createHash('md5').update(block).digest('hex');
  recent[round % recent.length] = Array.from({ length: 3000 }, (_, id) => ({ id, digest }));
}
