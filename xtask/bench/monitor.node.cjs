// For each number on stdin, collects once, and asks V8 for its heap statistics that many times.
const v8 = require("v8");
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  global.gc();
  for (let i = Number(line); i > 0; i--) {
    v8.getHeapStatistics();
  }
  console.log("done");
});
