"""Archive a workspace as a server does, with no server."""

import math
from contextlib import closing

import workstead
from workstead._home.bucket.leaving import Departure
from workstead._home.bucket.objects import checked_url
from workstead._home.names import Name


def departure(url, name="acme/test", home=None):
    layout = workstead.Home(home)._layout
    return closing(Departure(layout, Name.parse(name), checked_url(str(url), layout.path), math.inf))


def send_away(url, name="acme/test", home=None):
    with departure(url, name, home) as leaving:
        leaving.copy()
        leaving.upload()
        leaving.finish()
    assert is_archived(name, home)


def is_archived(name="acme/test", home=None):
    return workstead.Home(home)._layout.is_archived(Name.parse(name))
