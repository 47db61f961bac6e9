// node server.js PORT ROOT
const [port, root] = process.argv.slice(2);

require("http").createServer((request, response) => {
  const path = new URL(request.url, "http://site").pathname;
  if (path === "/echo.php") {
    const pieces = [];
    response.setHeader("X-Client", request.headers["x-real-ip"]);
    request.on("data", piece => pieces.push(piece)).on("end", () => {
      pieces.forEach(piece => response.write(piece));
      response.end();
    });
    return;
  }
  require("fs").readFile(root + (path === "/" ? "/index.html" : path), (error, content) => response.writeHead(error ? 404 : 200).end(content));
}).on("upgrade", (request, socket) => {
  const accept = require("crypto").createHash("sha1").update(request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11");
  socket.write(`HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept.digest("base64")}\r\n\r\n`);
  // Echoes one short frame, unmasked.
  socket.on("error", () => {}).once("data", frame => socket.write(Buffer.from([frame[0], frame[1] & 127, ...frame.subarray(6).map((byte, i) => byte ^ frame[2 + i % 4])])));
}).listen(port, "127.0.0.1");
