from images.systems import images  # noqa: F401
from workstead.backends import Container
from workstead.testing import BackendSuite


class TestOnDebian(BackendSuite):
    def make_backend(self, **options):
        return Container(image="debian", **options)


class TestOnBusybox(BackendSuite):
    def make_backend(self, **options):
        return Container(image="busybox", **options)
