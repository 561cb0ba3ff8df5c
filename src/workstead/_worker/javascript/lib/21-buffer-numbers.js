// Buffer's readUInt32LE, writeDoubleBE and the rest of that family.

const { coded, install, outOfRange, requireInteger } = internal;

function viewAt(buffer, offset, size) {
  if (buffer.length < size && Number.isInteger(offset)) {
    throw coded(RangeError, "ERR_BUFFER_OUT_OF_BOUNDS", "Attempt to access memory outside buffer bounds");
  }
  return new DataView(
    buffer.buffer,
    buffer.byteOffset + requireInteger("offset", offset, 0, buffer.length - size),
    size,
  );
}

function requireFits(value, size, isSigned) {
  const span = 1n << BigInt(size * 8);
  const least = isSigned ? -span / 2n : 0n;
  const most = least + span - 1n;
  if (value < least || value > most) throw outOfRange("value", `>= ${least} and <= ${most}`, value);
}

function define(name, read, write) {
  for (const spelling of new Set([name, name.replace("UInt", "Uint")])) {
    install(Buffer.prototype, { [`read${spelling}`]: read, [`write${spelling}`]: write });
  }
}

function defineFixed(name, type, size, isLittle) {
  const [get, set] = [DataView.prototype[`get${type}`], DataView.prototype[`set${type}`]];
  const [isFloat, isSigned] = [type.startsWith("Float"), type.includes("Int")];
  define(
    name,
    function (offset = 0) {
      return get.call(viewAt(this, offset, size), 0, isLittle);
    },
    function (value, offset = 0) {
      if (!isFloat) requireFits(value, size, isSigned);
      set.call(viewAt(this, offset, size), 0, value, isLittle);
      return offset + size;
    },
  );
}

function defineSized(name, isSigned, isLittle) {
  define(
    name,
    function (offset, size) {
      const view = viewAt(this, offset, requireInteger("byteLength", size, 1, 6));
      let value = 0;
      for (let at = 0; at < size; at++) value = value * 256 + view.getUint8(isLittle ? size - 1 - at : at);
      return isSigned && value >= 256 ** size / 2 ? value - 256 ** size : value;
    },
    function (value, offset, size) {
      requireFits(value, requireInteger("byteLength", size, 1, 6), isSigned);
      const view = viewAt(this, offset, size);
      for (let at = 0; at < size; at++)
        view.setUint8(isLittle ? at : size - 1 - at, Math.floor(Math.trunc(value) / 256 ** at));
      return offset + size;
    },
  );
}

const TYPES = {
  UInt16: ["Uint16", 2],
  Int16: ["Int16", 2],
  UInt32: ["Uint32", 4],
  Int32: ["Int32", 4],
  BigUInt64: ["BigUint64", 8],
  BigInt64: ["BigInt64", 8],
  Float: ["Float32", 4],
  Double: ["Float64", 8],
};
defineFixed("UInt8", "Uint8", 1);
defineFixed("Int8", "Int8", 1);
for (const order of ["LE", "BE"]) {
  for (const [name, [type, size]] of Object.entries(TYPES)) defineFixed(name + order, type, size, order === "LE");
  defineSized(`UInt${order}`, false, order === "LE");
  defineSized(`Int${order}`, true, order === "LE");
}
