// Headers.

const frozen = new WeakSet();

function nameOf(given) {
  const name = `${given}`;
  if (!/^[\w!#$%&'*+.^`|~-]+$/.test(name)) throw new TypeError(`"${name}" is an invalid header name.`);
  return name.toLowerCase();
}

// The value stays out of the message, since it may be a credential.
function valueOf(name, given) {
  const value = `${given}`.replace(/^[ \t\r\n]+|[ \t\r\n]+$/g, "");
  if (/[\0\r\n]|[^\0-\xff]/.test(value)) {
    throw new TypeError(`The value of the header ${name} is invalid: it must be Latin-1, without NUL or line breaks.`);
  }
  return value;
}

class Headers {
  #fields = new Map(); // by lower-case name: its first spelling, and its values

  constructor(given = {}) {
    if (typeof given !== "object" || given === null)
      throw new TypeError("Headers takes an object, or a list of [name, value] pairs.");
    if (#fields in given) {
      for (const [key, { name, values }] of given.#fields) this.#fields.set(key, { name, values: [...values] });
      return;
    }
    for (const pair of given[Symbol.iterator] ? given : Object.entries(given)) {
      const both = typeof pair === "object" ? [...pair] : [];
      if (both.length !== 2) throw new TypeError("Each header must be a [name, value] pair.");
      this.append(...both);
    }
  }

  static {
    internal.fieldsOf = (headers) =>
      [...headers.#fields].map(([key, { name, values }]) => [name, values.join(key === "cookie" ? "; " : ", ")]);
  }

  #changing(name) {
    if (frozen.has(this)) throw new TypeError("immutable");
    return nameOf(name);
  }

  append(name, value) {
    const field = this.#fields.get(this.#changing(name));
    if (field) field.values.push(valueOf(name, value));
    else this.set(name, value);
  }

  set(name, value) {
    this.#fields.set(this.#changing(name), { name: `${name}`, values: [valueOf(name, value)] });
  }

  delete(name) {
    this.#fields.delete(this.#changing(name));
  }

  get(name) {
    const key = nameOf(name);
    return this.#fields.get(key)?.values.join(key === "cookie" ? "; " : ", ") ?? null;
  }

  has(name) {
    return this.#fields.has(nameOf(name));
  }

  getSetCookie() {
    return [...(this.#fields.get("set-cookie")?.values ?? [])];
  }

  entries() {
    const valuesOf = (key) => (key === "set-cookie" ? this.getSetCookie() : [this.get(key)]);
    return [...this.#fields.keys()]
      .sort()
      .flatMap((key) => valuesOf(key).map((value) => [key, value]))
      .values();
  }

  keys() {
    return this.entries().map((pair) => pair[0]);
  }

  values() {
    return this.entries().map((pair) => pair[1]);
  }

  forEach(visit, receiver) {
    for (const [name, value] of this) visit.call(receiver, value, name, this);
  }

  [Symbol.iterator]() {
    return this.entries();
  }

  [internal.customInspect](depth, options, inspect) {
    return `Headers ${inspect(Object.fromEntries(internal.fieldsOf(this)), options)}`;
  }
}

internal.exposeClasses({ Headers });
internal.freezeHeaders = (headers) => frozen.add(headers);
