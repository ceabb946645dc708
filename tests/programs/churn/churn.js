// Replaces the trees of a forest for three seconds.
const forest = new Array(1000).fill(null);
const grow = (depth) => depth && { left: grow(depth - 1), right: grow(depth - 1) };

function churn(milliseconds) {
  const end = Date.now() + milliseconds;
  for (let n = 0; Date.now() < end; n++) forest[n % forest.length] = grow(10);
}

churn(300);
console.log('ready');
process.stdin.on('data', () => {
  churn(3000);
  console.log('done');
});
