"""A TCP relay on loopback that cuts connections when it is told to."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, url):
        self.lead_to(url)
        self.requests = []  # the first line of each
        self._faults = []
        self._sockets = []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def lead_to(self, url):
        self._port = int(url.rpartition(":")[2])

    def cut(self, marker, *, answer=None, request=None, times=1, then=lambda: None):
        """Cut the next requests whose first line holds `marker`, after so many bytes of the answer or the request."""
        self._faults += [(marker.encode(), {"answer": answer, "request": request}, then)] * times

    @property
    def has_cut_all(self):
        return not self._faults

    def count(self, marker):
        return sum(marker.encode() in line for line in self.requests)

    def close(self):
        for each in (self._listener, *self._sockets):
            _end(each)
            each.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                self._sockets.append(near := self._listener.accept()[0])
                try:
                    self._sockets.append(far := socket.create_connection(("127.0.0.1", self._port)))
                except OSError:
                    _end(near)
                    continue
                room = {}
                for way in ((near, far, "request"), (far, near, "answer")):
                    way[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass, args=(*way, room), daemon=True).start()

    def _pass(self, source, destination, way, room):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if way == "request" and data.startswith((b"GET /", b"PUT /", b"POST /", b"DELETE /")):
                    self.requests.append(line := data.partition(b"\r\n")[0])
                    room.clear()
                    if fault := next((fault for fault in self._faults if fault[0] in line), None):
                        self._faults.remove(fault)
                        room |= fault[1] | {"then": fault[2]}
                if (left := room.get(way)) is not None:
                    room[way] = left - len(data)
                destination.sendall(data[:left])
                if left is not None and left < len(data):
                    room["then"]()
                    break
        _end(source)
        _end(destination)


def _end(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
