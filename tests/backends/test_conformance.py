from workstead.backends import Container, Shell
from workstead.testing import BackendSuite


class TestShell(BackendSuite):
    def make_backend(self, **options):
        return Shell(**options)


class TestContainer(BackendSuite):
    def make_backend(self, **options):
        return Container(**options)


class TestContainerOnFuse(BackendSuite):
    def make_backend(self, **options):
        return Container(channel="fuse", **options)
