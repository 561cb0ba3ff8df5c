"""Places to send audit records. A sink is any function of one record; these are two ready-made ones.

workstead.open("acme/bug-17", audit_sinks=[workstead.sinks.to_logging()])
"""

from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from workstead._audit.events import ALERT
from workstead._audit.record import AuditRecord
from workstead._errors import InvalidArgumentError, UnavailableError

if TYPE_CHECKING:
    import logging

    from opentelemetry.logs import LoggerProvider

__all__ = ["to_logging", "to_opentelemetry"]

_NAME = "workstead.audit"


def to_logging(logger: "logging.Logger | str" = _NAME) -> Callable[[AuditRecord], None]:
    """Logs denials and alerts at WARNING, and the rest at INFO. Each `LogRecord` has the record as `.audit`."""
    import logging

    if not isinstance(logger, str | logging.Logger | logging.LoggerAdapter):
        raise InvalidArgumentError("to_logging takes a logger or its name. Write audit_sinks=[to_logging()].")
    log = (logging.getLogger(logger) if isinstance(logger, str) else logger).log

    def sink(record: AuditRecord) -> None:
        log(logging.WARNING if _is_warning(record) else logging.INFO, "%s", _summary(record), extra={"audit": record})

    return sink


def to_opentelemetry(provider: "LoggerProvider | None" = None) -> Callable[[AuditRecord], None]:
    """Emits a log event `workstead.audit`, with each field as `workstead.FIELD`. By default, to the global provider."""
    try:
        from opentelemetry.logs import LoggerProvider, SeverityNumber, get_logger
    except ImportError:
        raise UnavailableError(
            "This sink needs OpenTelemetry 1.46 or later. Install it with: pip install 'workstead[otel]'"
        ) from None
    if provider is not None and not isinstance(provider, LoggerProvider):
        raise InvalidArgumentError("to_opentelemetry takes a LoggerProvider. Write audit_sinks=[to_opentelemetry()].")
    logger = get_logger(_NAME, logger_provider=provider)

    def sink(record: AuditRecord) -> None:
        severity = SeverityNumber.WARN if _is_warning(record) else SeverityNumber.INFO
        values = {field.name: getattr(record, field.name) for field in fields(record) if field.name != "at"}
        logger.emit(
            timestamp=round(record.at * 1e6) * 1000,
            severity_number=severity,
            severity_text=severity.name,
            event_name=_NAME,
            body=_summary(record),
            attributes={f"workstead.{key}": _encodable(value) for key, value in values.items() if value is not None},
        )

    return sink


def _is_warning(record: AuditRecord) -> bool:
    return record.outcome == "denied" or record.op == ALERT


def _summary(record: AuditRecord) -> str:
    """One line, in which an agent's text is quoted, so that it cannot pass for another record."""
    given = {"actor": record.actor, "run": record.run, "detail": record.detail}
    rest = "".join(f" {key}={value!r}" for key, value in given.items() if value is not None)
    return f"{record.workspace} #{record.seq} {record.op} {record.outcome} {record.target!r}{rest}"


def _encodable(value: Any) -> Any:
    """One name that is not UTF-8 would make an exporter drop its whole batch."""
    return value.encode("utf-8", "backslashreplace").decode() if isinstance(value, str) else value
