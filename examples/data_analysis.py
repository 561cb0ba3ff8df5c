"""Data analysis on the kernel, ending in a chart. It needs `apt install python3-matplotlib`.

python examples/data_analysis.py --model PROVIDER:MODEL --data FILE --question 'What should the chart show?'
"""

import tempfile
from pathlib import Path

import samples
import scripted_models
from agent_loop import hand_over, parser, show, start_agent

import workstead

INSTRUCTIONS = """You analyse data.csv, in small steps of Python on the kernel backend, which keeps your variables. It
has matplotlib, and no network. End with one chart: save it as chart.png, look at it, and say what it shows."""

flags = parser(__doc__)
flags.add_argument("--data", type=Path, metavar="FILE", help="a CSV file (default: made-up sales)")
flags.add_argument("--question", default="What is the main trend?")
flags.add_argument("--out", type=Path, default="out", metavar="DIR", help="where chart.png goes (default: out)")
options = flags.parse_args()
if options.data and not options.data.is_file():
    flags.error(f"there is no file {options.data}")

with tempfile.TemporaryDirectory() as home, workstead.open("examples/analysis", home=home) as ws:
    ws.fs.write_bytes("data.csv", options.data.read_bytes() if options.data else samples.sales().encode())

    ask = start_agent(ws, options.model, scripted_models.analysis, INSTRUCTIONS)
    show(ask(options.question))

    hand_over(ws, "chart.png", b"\x89PNG", options.out)
