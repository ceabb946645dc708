// For each number on stdin, allocates that many cycles, keeping the latest.
/* global imports, print */
const stdin = imports.gi.GLib.IOChannel.unix_new(0);
const kept = new Array(10000);
for (let line; (line = stdin.read_line()[1]); print("done")) {
  for (let i = 0, count = Number(line); i < count; i++) {
    const cycle = { label: String(i), next: null };
    kept[i % kept.length] = cycle.next = cycle;
  }
}
