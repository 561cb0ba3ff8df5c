"""Buffer and node:crypto against the real Node."""

# The tables have one case a line.
# ruff: noqa: E501

import random

from javascript.against_node import assert_as_node

ENCODINGS = '["utf8", "utf16le", "latin1", "ascii", "hex", "base64", "base64url"]'


def test_encodings_of_random_text_and_bytes(ws):
    chance, cases = random.Random(1), []
    letters = ["a", "Z", "0", "f", "+", "/", "-", "_", "=", " ", "%", "\\n", "\\x00", "é", "\\xff"]
    for _ in range(150):
        text = "".join(chance.choices(letters, k=chance.randrange(9)))
        wide = "".join(chance.choices(["a", "€", "😀", "\\ud800", "\\udc00", "\\ufeff"], k=4))
        data = chance.choices([0, 37, 65, 0x80, 0xA0, 0xBF, 0xC0, 0xC3, 0xD8, 0xE0, 0xED, 0xF0, 0xF4, 0xFF], k=7)
        cases += [
            f'{ENCODINGS}.map((name) => Buffer.from("{text}", name))',
            f'{ENCODINGS}.slice(0, 3).map((name) => Buffer.from("{wide}", name))',
            f"{ENCODINGS}.map((name) => Buffer.from({data}).toString(name))",
        ]
    assert_as_node(ws, cases)


def test_methods(ws):
    table = r"""
        [[1, 256, -1, "2"], new Uint16Array([1, 258]), { length: 1, 0: 7 }, { type: "Buffer", data: [1] }, new String("a"), 5, null, {}].map((given) => attempt(() => Buffer.from(given)))
        (() => { const shared = new Uint8Array(4), view = Buffer.from(shared.buffer, 1, 2); view.slice(1)[0] = 9; return [shared, view.subarray(1), view.map((n) => n + 1)]; })()
        [Buffer.alloc(5, "ab"), Buffer.alloc(2, 257), Buffer.alloc(3, "ff01", "hex"), Buffer.alloc(2, ""), Buffer.allocUnsafe(3).length]
        [-1, "2", NaN].map((size) => attempt(() => Buffer.alloc(size)))
        [Buffer.isBuffer(Buffer.of(1)), Buffer.isBuffer(new Uint8Array()), Buffer.from("") instanceof Uint8Array, Buffer.isEncoding("UTF-8"), Buffer.isEncoding("x")]
        [Buffer.byteLength("é😀"), Buffer.byteLength("YQ==", "base64"), Buffer.byteLength(new ArrayBuffer(3)), attempt(() => Buffer.byteLength(1))]
        [undefined, 1, 5].map((size) => Buffer.concat([Buffer.from("ab"), Uint8Array.of(1)], size))
        [Buffer.concat([]), attempt(() => Buffer.concat(["a"]))]
        [Buffer.from("abc").toString("utf8", 1, 2), Buffer.from("abc").toString(undefined, -1, 99), `${Buffer.from("é")}`, JSON.stringify(Buffer.from("a"))]
        Buffer.from("a").toString("utf32")
        ["ab", "abc", "b", ""].map((other) => [Buffer.from("ab").compare(Buffer.from(other)), Buffer.from("ab").equals(Buffer.from(other))])
        ["é", "l", "lo", "", "z", 108, Buffer.from("ll")].flatMap((wanted) => [undefined, 4, -2, -99, 99].map((at) => [Buffer.from("héllo").indexOf(wanted, at), Buffer.from("héllo").lastIndexOf(wanted, at)]))
        [Buffer.from("abc").includes("62", "hex"), attempt(() => Buffer.from("a").indexOf({}))]
        [[], [1], [1, 2], [0, 1, 2], [9], [-1]].map((range) => attempt(() => { const into = Buffer.alloc(3); return [Buffer.from("abcd").copy(into, ...range), into]; }))
        [["é€"], ["é€", 1], ["abc", 1, 1], ["6162", "hex"], ["abc", 1, "utf16le"], ["a", 9]].map((given) => attempt(() => { const into = Buffer.alloc(4); return [into.write(...given), into]; }))
        [Buffer.alloc(5).fill("ab", 1, 4), Buffer.alloc(3).fill(Uint8Array.of(1, 2)), Buffer.from("abcd").swap16(), attempt(() => Buffer.from("abc").swap32())]
        Object.keys(Object.getOwnPropertyDescriptors(Buffer.prototype)).filter((name) => /^read/.test(name)).sort().map((name) => [name, Buffer.from("f1e2d3c4b5a6978879", "hex")[name](1, 5)])
        Object.keys(Object.getOwnPropertyDescriptors(Buffer.prototype)).filter((name) => /^write./.test(name)).sort().flatMap((name) => [100, -100, 70000].map((value) => attempt(() => { const into = Buffer.alloc(9); return [into[name](/Big/.test(name) ? BigInt(value) : value, 1, 3), into]; })))
        [attempt(() => Buffer.alloc(2).readUInt32LE()), attempt(() => Buffer.alloc(4).readUInt16BE(3))]
        (() => { const text = "aé€😀".repeat(900000), bytes = Buffer.from(text); return [bytes.length, bytes.toString() === text, Buffer.from(bytes.toString("base64"), "base64").equals(bytes)]; })()
        [btoa("é"), atob(" 6Q== "), attempt(() => btoa("€")).name, attempt(() => atob("*")).name]
    """
    assert_as_node(ws, table)


def test_crypto(ws):
    table = r"""
        ["md5", "sha1", "SHA256", "sha512", "sha3-256"].map((name) => nodeCrypto.createHash(name).update("é").update("ff", "hex").update(Buffer.of(1)).digest("hex"))
        [nodeCrypto.createHash("sha1").digest(), nodeCrypto.createHmac("sha256", "key").update("a").digest("base64url")]
        (() => { const hash = nodeCrypto.createHash("md5"); hash.digest(); return hash.digest(); })()
        nodeCrypto.createHash("md5").update(1)
        new Uint8Array(await crypto.subtle.digest("SHA-256", Buffer.from("a")))
        /^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/.test(crypto.randomUUID())
        [nodeCrypto.randomBytes(5000).length, crypto.getRandomValues(new Uint32Array(64)).some(Boolean), nodeCrypto.randomInt(4, 5)]
        [new Float32Array(1), new Uint8Array(65537)].map((array) => attempt(() => crypto.getRandomValues(array)).name)
    """
    assert_as_node(ws, table)


def test_no_two_runs_share_random_values(ws):
    source = "export default () => Array.from({ length: 300 }, () => crypto.randomUUID())"
    assert len({each for _ in range(3) for each in ws.run(source, backend="javascript").value}) == 900
