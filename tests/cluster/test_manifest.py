"""The manual's KubeRay manifest agrees with the command line and with itself. No test has a Kubernetes to run it on."""

import re
from pathlib import Path

import yaml

import manual
from workstead._cli import _parser
from workstead._ray.server import SECONDS_TO_CLOSE
from workstead._server.settings import Settings


def options_of(container, hook):
    script = container["lifecycle"][hook]["exec"]["command"][-1]
    words = re.search(r"workstead (fleet [^&;]*)", script)[1].split()
    return _parser(words).parse_args(words)


def test_its_commands_parse_and_its_ports_folders_and_times_fit_them():
    [block] = [each for each in manual.blocks_of(Path(__file__).parents[2] / "docs/ray.md") if each.info == "yaml"]
    cluster, service = yaml.safe_load_all(block.text)
    [head] = cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"]
    pod = cluster["spec"]["workerGroupSpecs"][0]["template"]
    [server] = pod["spec"]["containers"]
    up, drain = options_of(head, "postStart"), options_of(server, "preStop")

    assert (up.action, drain.action) == ("up", "drain")
    assert drain.operands[0].removeprefix("$") in [each["name"] for each in server["env"]]
    assert up.home == server["volumeMounts"][0]["mountPath"]
    assert up.drain + SECONDS_TO_CLOSE < pod["spec"]["terminationGracePeriodSeconds"]
    assert server["readinessProbe"]["httpGet"]["port"] == service["spec"]["ports"][0]["port"] == Settings.port
    assert service["spec"]["selector"] == pod["metadata"]["labels"]
