"""The JavaScript isolate: one small program in place of many tool calls.

Run it with `python examples/javascript_backend.py`.
"""

import json
import tempfile

import workstead
from workstead.backends import JavaScript

TOTALS = """\
export interface Order { country: string; cents: number[] }

export const net = (order: Order): number => order.cents.reduce((sum, cents) => sum + cents, 0);
"""

REPORT = """\
import fs from "node:fs/promises";
import { taxRate } from "ws:shop";
import { net } from "./totals.ts";

export default async ({ folder }) => {
    const gross = {};
    for (const name of await fs.readdir(folder)) {
        const order = JSON.parse(await fs.readFile(`${folder}/${name}`, "utf8"));
        gross[name] = Math.round(net(order) * (1 + (await taxRate(order.country))));
        console.log(name, gross[name]);
    }
    await fs.writeFile("report.json", JSON.stringify(gross));
    return { total: Object.values(gross).reduce((sum, cents) => sum + cents, 0) };
};
"""


def tax_rate(country):
    """The application's own function, which the script imports."""
    return {"DE": 0.19, "JP": 0.10}[country]


javascript = JavaScript(host_modules={"ws:shop": {"taxRate": tax_rate}})
with tempfile.TemporaryDirectory() as home, workstead.open("demo/orders", home=home, backends=[javascript]) as ws:
    ws.fs.write_text("totals.ts", TOTALS)
    ws.fs.write_text("orders/1.json", json.dumps({"country": "DE", "cents": [1000, 2000]}))
    ws.fs.write_text("orders/2.json", json.dumps({"country": "JP", "cents": [500]}))

    result = ws.run(REPORT, backend="javascript", args={"folder": "orders"})
    print(result.stdout + result.stderr, end="")
    print(f"It returned {result.value}, and wrote {ws.fs.read_text('report.json')}.")
