"""Fetch one URL: its redirects, its retries, and where each part of the answer goes."""

import itertools
import time
from collections.abc import Generator, Iterator
from contextlib import closing
from functools import partial

from workstead._egress.client import Client, Request, RequestError, Response, decoded, follow
from workstead.backends._shell.programs.call import ProgramCall
from workstead.backends._shell.programs.curl import failure
from workstead.backends._shell.programs.curl.failure import CurlError
from workstead.backends._shell.programs.curl.files import Files, raw
from workstead.backends._shell.programs.curl.options import Options
from workstead.backends._shell.programs.curl.requests import Requests, Task
from workstead.backends._shell.programs.curl.write_out import Outcome

_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_LONGEST_PAUSE = 600


class Transfers:
    def __init__(self, call: ProgramCall, options: Options, files: Files, requests: Requests) -> None:
        assert call.way_out is not None, "the router proves no form of curl"
        self._call = call
        self._options = options
        self._files = files
        self._requests = requests
        self._connect = partial(call.way_out.connect, options.seconds("--connect-timeout"))
        self._seconds = options.seconds("--max-time")
        self._most_redirects = options.count("--max-redirs", 50, least=-1)
        self._retries, self._pause = options.count("--retry"), options.count("--retry-delay")
        self._retry_seconds = options.count("--retry-max-time")
        self._dump = options.value("--dump-header")
        if self._dump is not None:
            files.write(self._dump, [])

    def run(self, task: Task, number: int) -> Outcome:
        began, request = time.monotonic(), None
        for attempt in itertools.count():
            outcome = Outcome(task.url, number)
            try:
                outcome.path = self._requests.destination(task)
                request = request or self._requests.request(task)
                self._fetch(request, outcome)
            except RequestError as error:
                outcome.failure = failure.from_request(error)
            except CurlError as error:
                outcome.failure = error
            self._complain(outcome.failure)
            left = self._retry_seconds - (time.monotonic() - began) if self._retry_seconds else float("inf")
            asked = int(after) if (after := outcome.header("retry-after")).isdecimal() and len(after) < 10 else 0
            if attempt == self._retries or asked >= left or not self._is_transient(outcome):
                break
            self._wait(max(asked, self._pause or min(1 << min(attempt, 10), _LONGEST_PAUSE)), self._retries - attempt)
        return outcome

    def _fetch(self, request: Request, outcome: Outcome) -> None:
        outcome.effective_url, outcome.method = str(request.url), request.verb or request.method
        with closing(self._output(request, outcome)) as pieces:
            # As in curl, a file is not touched until there is something to put in it.
            if (first := next(pieces, None)) is not None or outcome.failure is None:
                every = itertools.chain([first or b""], pieces)
                self._files.write(outcome.path, every, make_parents="--create-dirs" in self._options)

    def _output(self, request: Request, outcome: Outcome) -> Generator[bytes, None, None]:
        """A failure ends it quietly, so that what came before is kept."""
        options = self._options
        client = Client(self._connect, self._call.check_alive, seconds=self._seconds)
        most = None if self._most_redirects < 0 else self._most_redirects
        heads = bytearray()  # held, so that `-D` and `-T` are done with the files before the output is begun
        try:
            with closing(follow(client, request, most)) as responses:
                for response in responses:
                    head = self._note(response, outcome)
                    if "--include" in options or "--head" in options:
                        heads += head
                        self._call.check_output(len(heads))
                    if not response.is_followed or "--location" not in options:
                        if heads:
                            yield bytes(heads)
                            heads.clear()
                        yield from self._body(response, outcome)
                        return
        except RequestError as error:
            outcome.failure = failure.from_request(error)
        if heads:
            yield bytes(heads)

    def _body(self, response: Response, outcome: Outcome) -> Iterator[bytes]:
        options = self._options
        if response.status >= 400 and options.among("--fail", "--fail-with-body"):
            outcome.failure = CurlError(failure.HTTP_ERROR, f"The requested URL returned error: {response.status}")
        if "--head" not in options and not (outcome.failure and "--fail" in options):
            yield from decoded(response) if "--compressed" in options else response.pieces()

    def _note(self, response: Response, outcome: Outcome) -> bytes:
        request = response.request
        lines = [b"HTTP/%s %d %s" % (response.version, response.status, response.reason)]
        lines += [*map(b": ".join, response.headers), b""]
        head = b"".join(line + b"\r\n" for line in lines)
        outcome.response, outcome.answered = response, time.monotonic()
        outcome.effective_url, outcome.method = str(request.url), request.verb or request.method
        outcome.redirects += 1
        outcome.head_bytes += len(head)
        if "--verbose" in self._options:
            sent = [raw(f"{outcome.method} {request.url.target} HTTP/1.1"), *map(b": ".join, request.all_headers())]
            marked = [*(b"> " + line for line in [*sent, b""]), *(b"< " + line for line in lines)]
            self._files.write("/dev/stderr", (line + b"\r\n" for line in marked))
        if self._dump is not None:
            self._files.write(self._dump, [head], append=True)
        return head

    def _is_transient(self, outcome: Outcome) -> bool:
        error = outcome.failure
        if outcome.status in _TRANSIENT_STATUSES and (error is None or error.code == failure.HTTP_ERROR):
            return True
        if error is None or error.is_final:
            return False
        return (
            error.code in (failure.TIMED_OUT, failure.UNRESOLVED)
            or (error.code == failure.UNREACHABLE and "--retry-connrefused" in self._options)
            or "--retry-all-errors" in self._options
        )

    def _complain(self, error: CurlError | None) -> None:
        if error and (error.is_ours or "--silent" not in self._options or "--show-error" in self._options):
            self._files.stderr += raw(f"curl: ({error.code}) {error}\n")

    def _wait(self, seconds: int, retries_left: int) -> None:
        if "--silent" not in self._options:
            self._files.stderr += b"Warning: Will retry in %d seconds. %d retries left.\n" % (seconds, retries_left)
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self._call.check_alive()
            time.sleep(0.02)
