// For each number on stdin, allocates that many cycles, keeping the latest.
const kept = new Array(10000);
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  for (let i = 0, count = Number(line); i < count; i++) {
    const cycle = { label: String(i), next: null };
    kept[i % kept.length] = cycle.next = cycle;
  }
  console.log("done");
});
