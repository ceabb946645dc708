// Allocates on the main thread, and with the argument `workers` on two others as well.
const fs = require("fs");
const v8 = require("v8");
const { PerformanceObserver } = require("perf_hooks");
const { Worker, isMainThread } = require("worker_threads");

async function allocate() {
  const kept = new Array(400);
  for (let i = 0; i < 3000; i++) {
    kept[i % kept.length] = Array.from({ length: 1000 }, (_, id) => ({ id }));
    if (i % 50 === 0) {
      // Such an object has a weak callback, which runs from the event loop.
      new Intl.NumberFormat();
      await new Promise(setImmediate);
    }
  }
}

async function main() {
  // Node's own record of the callbacks, which V8 does not log.
  new PerformanceObserver((list) => {
    for (const entry of list.getEntries()) {
      fs.writeSync(2, `callback ${entry.detail.kind} ${entry.duration}\n`);
    }
  }).observe({ entryTypes: ["gc"] });
  global.gc();
  fs.writeSync(1, "ready\n");
  fs.readSync(0, Buffer.alloc(3));
  v8.setFlagsFromString("--trace-gc");
  if (process.argv.includes("nvp")) v8.setFlagsFromString("--trace-gc-nvp");
  if (process.argv.includes("workers")) {
    new Worker(__filename).on("exit", () => new Worker(__filename));
  }
  global.gc();
  await allocate();
  setTimeout(() => {}, 10);
}

if (isMainThread) main();
else allocate();
