// Keeps items in a queue: see tests/src/keeper.rs. They lie in the heap, or in Buffers.
const fs = require('fs');

const place = process.argv[2];
const [rate, first, most] = process.argv.slice(3).map(Number);
const each = place === 'heap' ? 1 : 64;
const queue = new Map();
const start = Date.now();
let made = 0;

setInterval(() => {
  for (; made < first + ((Date.now() - start) * rate) / 1000; made += each) {
    queue.set(made, place === 'heap' ? new Array(118).fill(made) : Buffer.alloc(each << 10, 1));
    queue.delete(made - most);
  }
  for (let i = 0; i < 300; i++) {
    global.garbage = new Array(120).fill(i);
  }
  if (fs.existsSync('measure')) {
    fs.unlinkSync('measure');
    global.gc();
    console.log('live', process.memoryUsage().heapUsed);
  }
}, 10);
