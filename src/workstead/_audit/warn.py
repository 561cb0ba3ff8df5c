"""How trouble with the audit is told, since it must not fail the work that is being audited."""


def warn(text: str, error: BaseException | None = None) -> None:
    import logging

    logging.getLogger("workstead").warning("%s", text, exc_info=error)
