"""E2B's API, as its SDKs speak it. A sandbox is a workspace, and a record of the life that E2B's calls give it."""
