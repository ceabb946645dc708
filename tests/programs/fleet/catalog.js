// A server with a large heap, on the port that it is given. Asked to collect, it answers with the
// milliseconds that this took.
const catalog = Array.from({ length: 1e6 }, (_, id) => ({ id }));
const answer = (request, response) => {
  const began = Date.now();
  if (request.url === '/collect') global.gc();
  response.setHeader('Items', catalog.length);
  response.end(String(Date.now() - began));
};
require('http').createServer(answer).listen(Number(process.argv[2]), '127.0.0.1');
