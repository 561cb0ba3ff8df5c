"""Git over the workspace's own files. Formats and the wire protocol are dulwich's, and hunks are libgit2's.

`forms` lists the commands and options, `commands` runs them, `storage` reads and writes `.git`, and `output` spells
what git prints. Nothing here ever touches the container's directory.
"""
