"""Find a workspace's exposed ports, which its containers look after."""

from typing import TYPE_CHECKING

from workstead._runtime.runtime import Runtime

if TYPE_CHECKING:
    from workstead.backends._container.ports import Ports


def ports_of(runtime: Runtime) -> "Ports":
    if not any(getattr(backend, "_bash", None) == "real" for backend in runtime.backends):
        raise runtime._no_container("An exposed port")
    from workstead.backends._container.session import Containers

    return runtime._service(Containers).ports
