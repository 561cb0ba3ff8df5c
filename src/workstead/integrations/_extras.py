"""The error for a framework that is not installed."""

import importlib


def require_extra(extra: str, module: str) -> None:
    """`module` is one that the adapter needs, so a version that is too old to have it gets the same advice."""
    try:
        importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(f"{error}. Install it with: pip install 'workstead[{extra}]'") from error
