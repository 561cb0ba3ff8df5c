"""A terminal chat agent whose workspace is there again after a restart. Ctrl-D leaves.

python examples/chat.py --model PROVIDER:MODEL --workspace NAME
"""

from contextlib import suppress

import scripted_models
from agent_loop import parser, show, start_agent

import workstead

INSTRUCTIONS = """You are an assistant with a computer of your own. Its files outlast this conversation, and your memory
does not. So add whatever is worth keeping to NOTES.md, and read that file before you say that you do not know."""

flags = parser(__doc__)
flags.add_argument("--workspace", default="examples/chat", metavar="NAME", help="default: examples/chat")
options = flags.parse_args()

try:
    ws = workstead.open(options.workspace)
except workstead.Error as error:
    flags.error(str(error))

with ws:
    ask = start_agent(ws, options.model, scripted_models.chat, INSTRUCTIONS)
    show(f"{ws.name} holds: {', '.join(ws.fs.listdir()) or 'nothing yet'}")
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            if message := input("> ").strip():
                show(ask(message))
    print()
