"""One file a topic. Each has `rows(scratch)`, which is given an empty folder and yields its rows of the table."""
