"""Users' text on a terminal."""


def printable(line: str) -> str:
    """A line in which a file's text cannot move the cursor or colour the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in line)
