// Timers, microtasks and the clock.

const { Task } = internal;
const LONGEST = 2 ** 31 - 1;
const numbered = new Map(); // the timers that a script has turned into numbers
let lastNumber = 0;

function checked(callback) {
  if (typeof callback === "function") return callback;
  const error = new TypeError('The "callback" argument must be of type function.');
  throw Object.assign(error, { code: "ERR_INVALID_ARG_TYPE" });
}

class Timeout {
  #task;
  #delay;
  #number;
  #isClosed = false;

  // With no delay, it is an immediate.
  constructor(callback, values, delay, repeats) {
    checked(callback);
    this.#delay = delay;
    this.#task = new Task(() => {
      if (repeats) this.refresh();
      else numbered.delete(this.#number);
      callback.apply(this, values);
    });
    this.refresh();
  }

  refresh() {
    if (this.#isClosed) return this;
    if (this.#delay === undefined) this.#task.runSoon();
    else this.#task.runAfter(this.#delay);
    return this;
  }

  close() {
    this.#isClosed = true;
    this.#task.cancel();
    numbered.delete(this.#number);
    return this;
  }

  ref() {
    this.#task.hold(true);
    return this;
  }

  unref() {
    this.#task.hold(false);
    return this;
  }

  hasRef() {
    return this.#task.isHeld;
  }

  [Symbol.toPrimitive]() {
    numbered.set((this.#number ??= ++lastNumber), this);
    return this.#number;
  }
}

const inRange = (delay) => (+delay >= 1 && +delay <= LONGEST ? Math.trunc(delay) : 1);
const clear = (timer) => void (timer instanceof Timeout ? timer : numbered.get(Number(timer)))?.close();

const timers = {
  setTimeout: (callback, delay, ...values) => new Timeout(callback, values, inRange(delay), false),
  setInterval: (callback, delay, ...values) => new Timeout(callback, values, inRange(delay), true),
  setImmediate: (callback, ...values) => new Timeout(callback, values),
  clearTimeout: clear,
  clearInterval: clear,
  clearImmediate: clear,
};

function promised(delay, value, { signal, ref = true } = {}) {
  return new Promise((resolve, reject) => {
    const timer = new Timeout(() => (signal?.removeEventListener("abort", abort), resolve(value)), [], delay);
    function abort() {
      timer.close();
      const error = new Error("The operation was aborted", { cause: signal.reason });
      reject(Object.assign(error, { name: "AbortError", code: "ABORT_ERR" }));
    }
    if (!ref) timer.unref();
    if (signal?.aborted) abort();
    else signal?.addEventListener("abort", abort, { once: true });
  });
}

const promises = {
  setTimeout: (delay, value, options) => promised(inRange(delay), value, options),
  setImmediate: (value, options) => promised(undefined, value, options),
  async *setInterval(delay, value, options) {
    for (;;) yield promised(inRange(delay), value, options);
  },
  scheduler: { wait: (delay, options) => promised(inRange(delay), undefined, options), yield: () => promised() },
};

// The engine's own would swallow what the callback throws.
const enqueue = globalThis.queueMicrotask;
const queueMicrotask = (callback) => (checked(callback), enqueue(() => internal.attempt(() => callback())));

let origin = 0;
const performance = { timeOrigin: 0, now: () => internal.clock() - origin };

internal.checkedCallback = checked;
internal.startClock = () => {
  origin = internal.clock();
  performance.timeOrigin = Date.now();
};

Object.assign(globalThis, timers, { queueMicrotask, performance });
internal.define("node:timers", () => ({ ...timers, promises }));
internal.define("node:timers/promises", () => promises);
internal.define("node:perf_hooks", () => ({ performance }));
