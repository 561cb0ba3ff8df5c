// node:events, which `process` and its streams are built on.

const tables = new WeakMap();

function tableOf(emitter) {
  if (!tables.has(emitter)) tables.set(emitter, new Map());
  return tables.get(emitter);
}

function add(emitter, event, listener, atFront) {
  if (typeof listener !== "function") throw new TypeError('The "listener" argument must be of type function.');
  emitter.emit("newListener", event, listener.listener ?? listener);
  const others = emitter.rawListeners(event);
  tableOf(emitter).set(event, atFront ? [listener, ...others] : [...others, listener]);
  return emitter;
}

function onlyOnce(emitter, event, listener) {
  if (typeof listener !== "function") return listener;
  const wrapper = (...values) => {
    emitter.removeListener(event, wrapper);
    return listener.apply(emitter, values);
  };
  return Object.assign(wrapper, { listener });
}

// Not a class, since older libraries call it on an object of their own.
function EventEmitter() {}

const methods = {
  on(event, listener) {
    return add(this, event, listener, false);
  },
  prependListener(event, listener) {
    return add(this, event, listener, true);
  },
  once(event, listener) {
    return this.on(event, onlyOnce(this, event, listener));
  },
  prependOnceListener(event, listener) {
    return this.prependListener(event, onlyOnce(this, event, listener));
  },
  off(event, listener) {
    const all = this.rawListeners(event);
    const index = all.findLastIndex((other) => other === listener || other.listener === listener);
    if (index < 0) return this;
    if (all.length > 1) tableOf(this).set(event, all.toSpliced(index, 1));
    else tableOf(this).delete(event);
    this.emit("removeListener", event, listener.listener ?? listener);
    return this;
  },
  removeAllListeners(event) {
    if (event === undefined) tableOf(this).clear();
    else tableOf(this).delete(event);
    return this;
  },
  emit(event, ...values) {
    const listeners = tables.get(this)?.get(event);
    if (listeners) for (const listener of listeners) listener.apply(this, values);
    else if (event === "error") throw values[0] instanceof Error ? values[0] : new Error(`Unhandled error: ${values}`);
    return listeners !== undefined;
  },
  rawListeners(event) {
    return [...(tables.get(this)?.get(event) ?? [])];
  },
  listeners(event) {
    return this.rawListeners(event).map((listener) => listener.listener ?? listener);
  },
  listenerCount(event) {
    return this.rawListeners(event).length;
  },
  eventNames() {
    return [...tableOf(this).keys()];
  },
  // Node only warns when there are more.
  setMaxListeners(count) {
    return Object.defineProperty(this, "_maxListeners", { value: count, configurable: true });
  },
  getMaxListeners() {
    return this._maxListeners ?? EventEmitter.defaultMaxListeners;
  },
};
Object.assign(EventEmitter.prototype, methods, { addListener: methods.on, removeListener: methods.off });

function once(emitter, event) {
  return new Promise((resolve, reject) => {
    if (!emitter.once) return emitter.addEventListener(event, (value) => resolve([value]), { once: true });
    const succeed = (...values) => (emitter.off("error", fail), resolve(values));
    const fail = (error) => (emitter.off(event, succeed), reject(error));
    emitter.once(event, succeed);
    if (event !== "error") emitter.once("error", fail);
  });
}

internal.EventEmitter = Object.assign(EventEmitter, { EventEmitter, once, defaultMaxListeners: 10 });
internal.define("node:events", () => EventEmitter);
