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

if (isMainThread) {
  collect();
  fs.writeSync(1, "ready\n");
  if (process.argv.includes("forever")) allocate(Infinity);
  fs.readSync(0, Buffer.alloc(3));
  [1, 2].forEach((stream) => fs.writeSync(stream, "traced from here\n"));
  allocate(5000);
  // Only one heap is at work at a time, which keeps the lines of their logs in order.
  collect();
  if (process.argv.includes("worker")) new Worker(__filename).on("exit", () => process.exit());
  else process.exit();
} else {
  allocate(2000);
  collect();
  process.exit();
}
