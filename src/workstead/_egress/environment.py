"""The variables that lead a container's programs to the proxy, and make them trust it."""

PROXY_PORT = 61080  # above the range that Linux hands out by itself
BUNDLE = "/opt/workstead/trust/bundle.pem"  # the host's roots, and the home's authority
AUTHORITY = "/opt/workstead/trust/authority.pem"
NODE_PRELOAD = "/opt/workstead/lib/fetch.cjs"

_BUNDLE_VARIABLES = (
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_FILE",
    "npm_config_cafile",
)

NETWORK_ENVIRONMENT = {
    **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{PROXY_PORT}"),
    **dict.fromkeys(("no_proxy", "NO_PROXY"), "localhost,127.0.0.1,::1,0.0.0.0,workstead"),
    **dict.fromkeys(_BUNDLE_VARIABLES, BUNDLE),
    "NODE_OPTIONS": f"--require={NODE_PRELOAD}",
    "NODE_USE_ENV_PROXY": "1",
}
# This nearly doubles the time that Node 20 takes to start, so it is set only where the proxy may end TLS.
WHEN_INSPECTING = {"NODE_EXTRA_CA_CERTS": AUTHORITY}
