"""The container's network under gVisor, where each connection is relayed."""

import pytest

from egress import test_container as usual
from egress.test_container import site  # noqa: F401
from workstead.backends import Container


@pytest.fixture
def backends():
    return [Container(isolation="gvisor", sleep_after=30)]


test_curl_and_python = usual.test_curl_and_python
test_no_way_round_the_proxy = usual.test_there_is_no_way_round_the_proxy_and_a_refusal_is_a_notice
test_background_processes = usual.test_background_processes_keep_their_network_and_their_own_run
test_many_connections_at_once = usual.test_many_connections_at_once
test_a_guests_secrets = usual.test_a_guest_process_uses_its_own_secrets_and_its_strays_get_nobodys
