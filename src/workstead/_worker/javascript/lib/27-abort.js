// AbortController and AbortSignal, and the Event and EventTarget that they are built on.

const halted = new WeakSet();

class Event {
  target = null;
  defaultPrevented = false;

  constructor(type, options) {
    this.type = `${type}`;
    this.cancelable = Boolean(options?.cancelable);
  }

  get currentTarget() {
    return this.target;
  }

  preventDefault() {
    this.defaultPrevented ||= this.cancelable;
  }

  stopPropagation() {} // a target has no parent to pass it to

  stopImmediatePropagation() {
    halted.add(this);
  }
}

class EventTarget {
  #listeners = new Map(); // by type, each listener and whether it is called only once

  addEventListener(type, listener, options) {
    if (!listener || options?.signal?.aborted) return;
    if (!this.#listeners.has(type)) this.#listeners.set(type, new Map());
    const listeners = this.#listeners.get(type);
    if (!listeners.has(listener)) listeners.set(listener, Boolean(options?.once));
    options?.signal?.addEventListener("abort", () => listeners.delete(listener));
  }

  removeEventListener(type, listener) {
    this.#listeners.get(type)?.delete(listener);
  }

  dispatchEvent(event) {
    event.target = this;
    const listeners = this.#listeners.get(event.type) ?? new Map();
    for (const [listener, isOnce] of [...listeners]) {
      if (halted.has(event) || !listeners.has(listener)) continue;
      if (isOnce) listeners.delete(listener);
      try {
        if (typeof listener === "function") listener.call(this, event);
        else listener.handleEvent(event);
      } catch (error) {
        queueMicrotask(() => {
          throw error;
        });
      }
    }
    halted.delete(event);
    return !event.defaultPrevented;
  }
}

const PERMIT = Symbol();
let abort;

class AbortSignal extends EventTarget {
  #aborted = false;
  #reason;
  onabort = null;

  static {
    abort = (signal, reason = new DOMException("This operation was aborted", "AbortError")) => {
      if (signal.#aborted) return signal;
      signal.#aborted = true;
      signal.#reason = reason;
      signal.dispatchEvent(new Event("abort"));
      return signal;
    };
  }

  constructor(permit) {
    if (permit !== PERMIT) throw internal.coded(TypeError, "ERR_ILLEGAL_CONSTRUCTOR", "Illegal constructor");
    super();
    this.addEventListener("abort", (event) => this.onabort?.(event));
  }

  static abort(reason) {
    return abort(new AbortSignal(PERMIT), reason);
  }

  static timeout(delay) {
    const signal = new AbortSignal(PERMIT);
    const expire = () => abort(signal, new DOMException("The operation was aborted due to timeout", "TimeoutError"));
    setTimeout(expire, internal.requireInteger("delay", delay, 0, 2 ** 32 - 1)).unref();
    return signal;
  }

  static any(others) {
    const signal = new AbortSignal(PERMIT);
    for (const other of others) {
      if (other.aborted) return abort(signal, other.reason);
      other.addEventListener("abort", () => abort(signal, other.reason));
    }
    return signal;
  }

  get aborted() {
    return this.#aborted;
  }

  get reason() {
    return this.#reason;
  }

  throwIfAborted() {
    if (this.#aborted) throw this.#reason;
  }

  [internal.customInspect]() {
    return `AbortSignal { aborted: ${this.#aborted} }`;
  }
}

class AbortController {
  #signal = new AbortSignal(PERMIT);

  get signal() {
    return this.#signal;
  }

  abort(reason) {
    abort(this.#signal, reason);
  }

  [internal.customInspect](depth, options, inspect) {
    return `AbortController { signal: ${inspect(this.#signal)} }`;
  }
}

internal.exposeClasses({ Event, EventTarget, AbortSignal, AbortController });
