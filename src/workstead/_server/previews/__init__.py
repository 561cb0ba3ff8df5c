"""Previews: a port in a container, at a signed URL on an origin that is not the API's."""
