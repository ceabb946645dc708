// A healthy server, on the port that it is given.
const answer = (_request, response) =>
  response.end(`ok ${Array.from({ length: 2000 }, () => ({})).length}`);
require('http').createServer(answer).listen(Number(process.argv[2]), '127.0.0.1');
