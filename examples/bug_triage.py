"""Bug triage: from a report and a repository's URL to a verified fix.

python examples/bug_triage.py --model PROVIDER:MODEL --repo URL --report 'What goes wrong' --test 'pytest -q'
"""

import sys
import tempfile

import samples
import scripted_models
from agent_loop import parser, show, site_of, start_agent

import workstead

INSTRUCTIONS = """You triage bugs. Read BUG_REPORT.md, and clone its repository into repo/. Reproduce the bug with a new
test, make the smallest fix, and run the tests again. Do not commit. Answer with the cause, in a few sentences."""

flags = parser(__doc__)
flags.add_argument("--repo", metavar="URL", help="default: a sample, served from this machine")
flags.add_argument("--report", default=samples.BUG, help="what goes wrong")
flags.add_argument("--test", default="python -B -m unittest", help="the command that runs the repository's tests")
flags.add_argument("--allow", nargs="+", default=[], metavar="HOST", help="more hosts, such as a package index")
options = flags.parse_args()
if options.repo and options.report == samples.BUG:
    flags.error("--repo needs --report")

with (
    samples.repository(unless=options.repo) as url,
    tempfile.TemporaryDirectory() as home,
    workstead.open("examples/triage", home=home) as ws,
):
    ws.egress.set(allow=[site_of(url), *options.allow])
    ws.fs.write_text("BUG_REPORT.md", f"# Bug\n\n{options.report}\n\nRepository: {url}\nTests: {options.test}\n")

    ask = start_agent(ws, options.model, scripted_models.triage, INSTRUCTIONS)
    show(ask("Triage the bug in BUG_REPORT.md."))

    # The application checks the work itself.
    patch = ws.run("cd repo && git add -A && git diff --cached")
    if patch.exit_code or not patch.stdout:
        sys.exit("The agent changed nothing in repo/.")
    show(patch.stdout)
    tests = ws.run(options.test, cwd="repo")
    if tests.exit_code:
        show(tests.stdout + tests.stderr)
        sys.exit("The tests fail with the agent's change.")
    print(f"The tests pass with this patch. Container time: {ws.usage().container_seconds:.1f} s.")
