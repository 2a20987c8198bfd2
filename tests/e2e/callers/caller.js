// For each line "METHOD URL" on stdin, makes one call with the Node client named in the argument.
// Prints the status, Shunt-Reason and Retry-After, or else the error's code.
const http = require("node:http");
const http2 = require("node:http2");
const readline = require("node:readline");

const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
const bodyFor = (method) => (method === "POST" ? Buffer.alloc(100_000) : undefined);
const describe = (status, header) => [status, header("shunt-reason"), header("retry-after")];
let session;

const clients = {
  http: (method, url) =>
    new Promise((resolve, reject) => {
      const answered = (answer) =>
        answer.resume().on("end", () => resolve(describe(answer.statusCode, (name) => answer.headers[name])));
      http.request(url, { method, agent }, answered).on("error", reject).end(bodyFor(method));
    }),
  http2: (method, url) =>
    new Promise((resolve, reject) => {
      if (!session || session.destroyed) session = http2.connect(url, { rejectUnauthorized: false });
      session.on("error", reject);
      const stream = session.request({ ":method": method, ":path": new URL(url).pathname });
      stream.on("response", (headers) => stream.on("end", () => resolve([headers[":status"]])));
      stream.on("error", reject).on("close", () => reject({ code: "ECONNRESET" })).resume();
    }),
};

(async () => {
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const words = await clients[process.argv[2]](...line.split(" ")).catch((error) => [(error.cause ?? error).code]);
    console.log(words.filter(Boolean).join(" "));
  }
})();
