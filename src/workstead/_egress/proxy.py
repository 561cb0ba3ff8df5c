"""A workspace's proxy: a thread for each open connection, and none otherwise."""

import socket
import threading
import time
from contextlib import suppress

from workstead._egress import limits
from workstead._egress.conversation import Conversation
from workstead._egress.messages import answer_for
from workstead._egress.network import Network, Passage
from workstead._egress.refusal import RefusalError
from workstead._egress.settings import LiveSettings
from workstead._egress.visit import ClosingError, Visit
from workstead._errors import Error

_CLOSING_SECONDS = 2.0  # a look-up, or the function of a secret, cannot be interrupted


class Proxy:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.settings = LiveSettings(network)
        self._changed = threading.Condition()
        self._open: set[socket.socket] = set()
        self._allowance = float(limits.DENIALS_AT_ONCE)
        self._allowance_at = time.monotonic()
        self._unrecorded = 0

    def serve(self, connection: socket.socket, passage: Passage, connect_seconds: float | None) -> None:
        with self._changed:
            if self.network.closed:
                connection.close()
                return
            if len(self._open) < limits.CONNECTIONS:
                visit = Visit(self, connection, passage, connect_seconds or limits.CONNECT_SECONDS)
                thread = threading.Thread(target=self._attend, args=(visit,), name="workstead-proxy", daemon=True)
                with suppress(RuntimeError):  # out of threads
                    thread.start()
                    self._open.add(connection)
                    return
        refusal = RefusalError(f"the workspace has too many connections open ({len(self._open)})", status=503)
        with connection, suppress(OSError):
            self.report(passage, "a connection", refusal)
            connection.send(answer_for(refusal), socket.MSG_DONTWAIT)
            connection.recv(limits.HEAD_BYTES, socket.MSG_DONTWAIT)  # or closing would reset it

    def report(self, passage: Passage, subject: str, refusal: RefusalError) -> None:
        denied = refusal.kind == "denied"
        what = "refused" if denied else "could not complete"
        passage.tell(f"The proxy {what} {subject}: {refusal.reason}. {refusal.remedy}".rstrip())
        if not denied:
            self.network.recorder.record("request", subject, "error", passage.run, refusal.reason)
        elif self._may_record_denial():
            self._record_the_rest()
            self.network.recorder.record("request", subject, "denied", passage.run, refusal.reason[:1000])

    def close(self) -> None:
        with self._changed:
            for connection in self._open:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RD)  # wakes its thread
            self._changed.wait_for(lambda: not self._open, _CLOSING_SECONDS)
        self._record_the_rest()

    def _attend(self, visit: Visit) -> None:
        try:
            Conversation(visit).hold()
        except (OSError, ClosingError, Error):
            visit.client.reset_on_close()
        except Exception as error:
            import logging
            import traceback

            visit.client.reset_on_close()
            where = "".join(traceback.format_tb(error.__traceback__))  # and not its text, which may quote a value
            logging.getLogger("workstead").error("The proxy dropped a connection: %s\n%s", type(error).__name__, where)
        finally:
            visit.hang_up()
            with self._changed:
                self._open.discard(visit.client.socket)
                visit.client.close()
                self._changed.notify_all()

    def _may_record_denial(self) -> bool:
        """A program can be denied thousands of times a second, for ever, and the log is never trimmed."""
        with self._changed:
            now = time.monotonic()
            self._allowance = min(limits.DENIALS_AT_ONCE, self._allowance + now - self._allowance_at)
            self._allowance_at = now
            if self._allowance < 1:
                self._unrecorded += 1
                return False
            self._allowance -= 1
            return True

    def _record_the_rest(self) -> None:
        with self._changed:
            count, self._unrecorded = self._unrecorded, 0
        if count:
            self.network.recorder.record("request", f"{count} more requests", "denied", None, "too many to list")
