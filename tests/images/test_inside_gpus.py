import workstead
from backends.test_gpus import SURVEY, host, with_cdi  # noqa: F401
from images.systems import images  # noqa: F401
from workstead.backends import Container


def test_a_card_and_its_driver_reach_an_image(with_cdi):  # noqa: F811
    with workstead.open("gpu", backends=[Container(image="debian", gpus=[0])]) as ws:
        assert ws.run(SURVEY).stdout.splitlines() == ["nvidia0 nvidiactl", "1", "cards", "580"]
