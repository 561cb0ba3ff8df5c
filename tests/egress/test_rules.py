"""The rules as pure functions. No address here is ever connected to."""

import socket
import threading
from ipaddress import IPv4Address, ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workstead
from workstead._egress.api import EgressRules
from workstead._egress.hosts import parse_host, parse_target
from workstead._egress.refusal import RefusalError
from workstead._egress.rules import Rule, Rules

INTERNAL = """
    127.0.0.1 127.255.0.9 0.0.0.0 0.1.2.3 10.1.2.3 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 169.254.1.1
    169.254.169.254 100.100.100.200 168.63.129.16 192.0.0.192 224.0.0.1 255.255.255.255 198.18.0.1
    ::1 :: ::127.0.0.1 fe80::1 fec0::1 fc00::1 fd00:ec2::254 ff02::1 ::ffff:127.0.0.1 ::ffff:169.254.169.254
    64:ff9b::10.0.0.1 64:ff9b::169.254.169.254 64:ff9b:1::1 2002:7f00:1:: 2002:a9fe:a9fe::1 2001:0:1::1
""".split()  # noqa: SIM905
PUBLIC = ["93.184.216.34", "172.32.0.1", "100.128.0.1", "2606:2800:220:1::1", "64:ff9b::93.184.216.34"]


def allows(target, allow, deny=(), resolving_to=()):
    rules, target = Rules(allow, deny), parse_target(target, 443)
    try:
        rules.check(target)
        rules.usable(target, [ip_address(address) for address in resolving_to])
    except RefusalError:
        return False
    return True


def written(address):
    return f"[{address}]" if ":" in address else address


@pytest.mark.parametrize(
    ("rule", "yes", "no"),
    [
        ("example.com", "example.com:22 EXAMPLE.com. example\u3002com", "a.example.com example.com.test xexample.com"),
        ("Example.COM.", "example.com", "example.co"),
        ("*.example.com", "a.example.com a.b.example.com:80", "example.com aexample.com"),
        ("example.com:443", "example.com:443", "example.com:80"),
        ("bücher.example", "xn--bcher-kva.example BÜCHER.example", "bucher.example"),
        ("93.184.216.0/24", "93.184.216.34 [::ffff:93.184.216.34]", "93.184.217.1 example.com"),
        ("10.0.0.0/8:5432", "10.1.2.3:5432", "10.1.2.3:80 192.168.0.1:5432"),
        ("[::1]:80", "[0:0::1]:80", "[::1]:81 127.0.0.1:80"),
        ("fd12::/16", "[fd12::5]", "[fd13::5]"),
        ("*:443", "example.com:443", "example.com:80"),
    ],
)
def test_what_a_rule_covers(rule, yes, no):
    for target in yes.split():
        assert allows(target, [rule]) and not allows(target, [rule, "*"], deny=[rule]), target
    assert [target for target in no.split() if allows(target, [rule])] == []


@pytest.mark.parametrize("address", INTERNAL)
def test_an_internal_address_is_reached_only_by_its_number(address):
    everything = ["*", "0.0.0.0/0", "128.0.0.0/1", "::/0", "::ffff:0:0/96", "64:ff9b::/96", "2002::/16", "example.com"]
    assert not allows(written(address), everything)
    assert not allows("example.com", everything, resolving_to=[address])
    assert allows(written(address), [written(address)])
    assert not allows(written(address), [f"{written(address)}:80"])


@pytest.mark.parametrize("address", PUBLIC)
def test_the_star_is_the_public_internet(address):
    assert allows(written(address), ["*"]) and allows("example.com", ["*"], resolving_to=[address])
    assert not allows(written(address), [])


def test_a_private_range_opens_its_addresses_but_never_a_clouds_credentials():
    assert allows("db.example.com", ["db.example.com", "10.0.0.0/16"], resolving_to=["10.0.3.4"])
    assert not allows("db.example.com", ["10.0.0.0/16"], resolving_to=["10.0.3.4"])
    ranges = ["169.254.0.0/16", "169.254.169.0/24", "100.64.0.0/10", "fc00::/7"]
    assert allows("100.100.100.199", ranges)
    assert not any(allows(each, ranges) for each in ("169.254.169.254", "100.100.100.200", "[fd00:ec2::254]"))


@pytest.mark.parametrize("address", ["93.184.216.34", "::ffff:93.184.216.34", "64:ff9b::5db8:d822", "2002:5db8:d822::"])
def test_deny_wins_on_any_address_of_a_name(address):
    assert not allows("example.com", ["*"], deny=["93.184.216.0/24"], resolving_to=["172.32.0.1", address])


def test_only_the_public_addresses_of_a_name_are_used():
    addresses = [ip_address("10.0.0.1"), ip_address(PUBLIC[0])]
    assert Rules(["*"]).usable(parse_target("example.com:443"), addresses) == addresses[1:]


@pytest.mark.parametrize("host", ["0x7f.1", "2130706433", "127.1", "0177.0.0.1", "0x7F000001", "1.2.3.4.5", "[::1%lo]"])
def test_odd_spellings_of_an_address_are_no_host(host):
    with pytest.raises(ValueError):
        parse_host(host)


@settings(max_examples=500, derandomize=True, database=None, deadline=None)
@given(st.lists(st.sampled_from(["0", "1", "7", "127", "0x", "X", "f", ".", ".", " ", "\uff11", "\u3002", "\n"])))
def test_nothing_that_the_resolver_reads_as_a_number_passes_for_a_name(parts):
    try:
        host = parse_host("".join(parts))
    except ValueError:
        return
    if not isinstance(host, IPv4Address):
        with pytest.raises(OSError):
            socket.inet_aton(host)


@settings(max_examples=500, derandomize=True, database=None, deadline=None)
@given(st.text("*.:/[]01a ü-", max_size=12) | st.text())
def test_any_text_is_a_rule_or_a_value_error(text):
    try:
        rule = Rule.parse(text)
    except ValueError:
        return
    assert Rule.parse(str(rule)) == rule


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("https://example.com", "no scheme"),
        ("example.com/path", "no path"),
        ("a.*.com", "wildcard"),
        ("example.com:0", "1 to 65535"),
        ("::1", "brackets"),
        ("10.0.0.1/8", "host bits"),
        ("2130706433", "four decimal numbers"),
        ("faß.example", "xn--"),
        ("", "not a host"),
        ("example.com ", "not a host"),
        (7, "strings"),
    ],
)
def test_a_bad_rule_is_named_and_changes_nothing(ws, rule, cause):
    with pytest.raises(workstead.InvalidArgumentError, match=cause):
        ws.egress.set(allow=["example.com"], deny=[rule])
    assert ws.egress.get() == EgressRules()


def test_one_string_is_not_a_list_of_rules(ws):
    with pytest.raises(workstead.InvalidArgumentError, match="is a list"):
        ws.egress.set(allow="example.com")


def test_set_replaces_only_what_is_given_and_is_stored_and_audited(ws):
    ws.egress.set(allow=["example.com"], upstream="http://proxy.example.com:3128")
    ws.egress.set(deny=["a.example.com"])
    expected = EgressRules(("example.com",), ("a.example.com",), "http://proxy.example.com:3128")
    with workstead.open(ws.name) as again, ws.fork("acme/fork") as fork:
        assert again.egress.get() == fork.egress.get() == expected
    ws.egress.set(allow=[], upstream=None)
    assert ws.egress.get() == EgressRules(deny=("a.example.com",))
    assert [each.target for each in ws.audit.records() if each.op == "egress"][1:] == ["deny", "allow, upstream"]


def test_two_writers_do_not_lose_each_others_field(ws):
    def write(field):
        with workstead.open(ws.name) as own:
            for number in range(30):
                own.egress.set(**{field: [f"{number}.example.com"]})

    threads = [threading.Thread(target=write, args=(field,)) for field in ("allow", "deny")]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert ws.egress.get() == EgressRules(("29.example.com",), ("29.example.com",))
