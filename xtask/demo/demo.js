// Allocates gently until stdin closes.
const kept = [];
setInterval(() => {
  kept.push(Array.from({ length: 5000 }, (_, id) => ({ id })));
  if (kept.length > 100) kept.shift();
}, 10);
process.stdin.on("end", () => process.exit()).resume();
console.log("ready");
