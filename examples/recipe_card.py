"""A recipe card: from a page on the one allowed site to a PDF, and a link to it.

It needs `apt install pandoc weasyprint poppler-utils`.

python examples/recipe_card.py --model PROVIDER:MODEL --url URL
"""

import tempfile
from pathlib import Path

import samples
import scripted_models
from agent_loop import hand_over, parser, share, show, site_of, start_agent

import workstead

INSTRUCTIONS = """You make one-page recipe cards. Fetch the page with curl. Write card.md, with a title and subtitle in
its YAML header, and the sections Ingredients and Method. Then run
`pandoc card.md --css card.css --pdf-engine weasyprint -o card.pdf`, and look at the page with pdftoppm and read."""

STYLE = """
@page { size: A5; margin: 16mm; background: #fffaf0 }
body { font: 10pt/1.45 sans-serif; color: #33302b }
h1 { font: bold 22pt/1.15 serif; color: #a4401a; margin: 0 }
.subtitle { font-style: italic; margin: 2mm 0 0 }
h2 { font: bold 12pt serif; color: #a4401a; border-bottom: 0.5pt solid; margin: 7mm 0 2mm }
ul, ol { margin: 0; padding-left: 6mm }
ol li { margin-bottom: 1.5mm }
"""

flags = parser(__doc__)
flags.add_argument("--url", help="a recipe's page (default: a sample, served from this machine)")
flags.add_argument("--out", type=Path, default="out", metavar="DIR", help="where card.pdf goes (default: out)")
options = flags.parse_args()

with (
    samples.recipe_page(unless=options.url) as url,
    tempfile.TemporaryDirectory() as home,
    workstead.open("examples/recipe", home=home) as ws,
):
    ws.egress.set(allow=[site_of(url)])
    ws.fs.write_text("card.css", STYLE)

    ask = start_agent(ws, options.model, scripted_models.recipe, INSTRUCTIONS)
    show(ask(f"Make a card from {url}"))

    for record in ws.audit.records(op="request"):
        show(f"Network: {record.outcome:<6} {record.target}")
    hand_over(ws, "card.pdf", b"%PDF", options.out)
    share(ws, "card.pdf", home)
