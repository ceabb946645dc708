/* global Bun, gc */
// Allocates under Deno or Bun: on the main thread, and with the argument `worker` then on another.
// With `forever` it never stops.
const fs = require("node:fs");
const { Worker, isMainThread } = require("node:worker_threads");

const collect = () => (typeof Bun === "undefined" ? gc() : Bun.gc(true));

function allocate(rounds) {
  const kept = new Array(600);
  for (let i = 0; i < rounds; i++) {
    kept[i % kept.length] = Array.from({ length: 1000 }, (_, id) => ({ id }));
  }
}

function exit() {
  collect();
  process.exit();
}

if (isMainThread) {
  collect();
  fs.writeSync(1, "ready\n");
  if (process.argv.includes("forever")) allocate(Infinity);
  fs.readSync(0, Buffer.alloc(3));
  [1, 2].forEach((stream) => fs.writeSync(stream, "traced from here\n"));
  allocate(5000);
  if (process.argv.includes("worker")) new Worker(__filename).on("message", exit);
  else exit();
} else {
  allocate(2000);
  require("node:worker_threads").parentPort.postMessage("done");
}
