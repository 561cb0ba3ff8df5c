"""Text that is not a path, such as configuration, as the bytes that git keeps."""


def encoded(text: str) -> bytes:
    """The reverse of `to_text`, without the limits that `to_bytes` sets on a path."""
    return text.encode("utf-8", "surrogateescape")
