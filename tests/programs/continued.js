// Runs until it is killed, and counts how often job control has continued it.
let count = 0;
process.on('SIGCONT', () => console.log('continued', ++count));
setInterval(() => {}, 1000);
console.log('ready', process.pid);
