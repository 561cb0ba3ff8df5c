"""What one workspace's programs can make the proxy hold."""

HEAD_BYTES = 64 << 10  # a request's or a response's first line and headers; a TLS ClientHello
CONNECTIONS = 256
HEAD_SECONDS = 30.0  # for the whole of a head or a handshake, however it drips
CONNECT_SECONDS = 20.0
IDLE_SECONDS = 900.0  # a model's answer can be many minutes in coming
HUNG_UP_SECONDS = 5.0  # the same, once the program has stopped sending for good
SLOWEST_BODY = 1024  # bytes a second that a request's body must average, after the first `IDLE_SECONDS`
RECHECK_SECONDS = 0.2  # how soon an open connection heeds another process's change of the rules
DENIALS_AT_ONCE = 1000  # that get an audit record each; after those, one a second does, and the rest are counted
