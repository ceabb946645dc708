// An Express application whose rows outlive their request for a moment, in a small cache.
const express = require('express');

const row = (_, id) => ({ id, tags: [[id], [id], [id]] });
const pages = Array(5).fill(JSON.stringify(Array.from({ length: 250 }, row)));
const recent = new Array(3);
let served = 0;

// The modules are then old, as in a server that has long been running.
global.gc();

express()
  .get('/', (_request, response) => {
    recent[served++ % recent.length] = pages.map((page) => JSON.parse(page));
    response.send('ok');
  })
  .listen(Number(process.env.PORT), '127.0.0.1');
