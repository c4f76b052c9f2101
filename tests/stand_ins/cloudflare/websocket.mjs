// The runtime's WebSocketPair, whose far end is a real connection.

import { Blob } from "node:buffer";

class End extends EventTarget {
  constructor() {
    super();
    this.binaryType = "blob";
    this.accepted = false;
    this.closed = new Promise((resolve) => (this.markClosed = resolve));
  }

  accept() {
    this.accepted = true;
  }

  send(data) {
    if (!this.accepted || this.connection.readyState !== this.connection.OPEN) throw new TypeError("Not open.");
    this.connection.send(data);
  }

  close(code) {
    this.connection.close(code);
  }

  attach(connection) {
    this.connection = connection;
    const binary = (bytes) => (this.binaryType === "blob" ? new Blob([bytes]) : new Uint8Array(bytes).buffer);
    connection.on("message", (bytes, isBinary) => {
      this.dispatchEvent(Object.assign(new Event("message"), { data: isBinary ? binary(bytes) : bytes.toString() }));
    });
    connection.on("error", () => this.dispatchEvent(new Event("error")));
    connection.on("close", () => {
      this.dispatchEvent(new Event("close"));
      this.markClosed();
    });
  }
}

export class WebSocketPair {
  constructor() {
    this[1] = new End();
    this[0] = { peer: this[1] };
  }
}

/** Node's Response refuses status 101. */
export class UpgradingResponse extends Response {
  constructor(body, init = {}) {
    super(body, init.webSocket ? {} : init);
    this.webSocket = init.webSocket;
  }

  get status() {
    return this.webSocket ? 101 : super.status;
  }
}
