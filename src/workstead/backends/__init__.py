"""The ways to run code, and the protocol for adding another.

workstead.open("acme/bug-17", backends=[Shell(), Container(), Container(id="review", read_only=True)])
"""

from workstead._runtime.backend import Backend, Context, Session
from workstead._runtime.job import Job
from workstead.backends._container.backend import Container
from workstead.backends._javascript.backend import JavaScript
from workstead.backends._kernel.backend import Kernel
from workstead.backends._python.backend import Python
from workstead.backends._shell.backend import Shell
from workstead.backends._shell.commands import Invocation

__all__ = ["Backend", "Container", "Context", "Invocation", "JavaScript", "Job", "Kernel", "Python", "Session", "Shell"]
