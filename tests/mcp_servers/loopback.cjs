// Loaded before the "everything" server, which would otherwise listen on every interface. It prints
// the port, in place of a line for each request.
const { Server } = require("node:net");
const print = console.log;
console.log = () => {};
const listen = Server.prototype.listen;
Server.prototype.listen = function (_port, ready) {
  this.once("listening", () => print(`port ${this.address().port}`));
  return listen.call(this, 0, "127.0.0.1", ready);
};
