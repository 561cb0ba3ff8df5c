"""Images: fetched or built by skopeo and buildah, unpacked once by umoci, and found by name or digest."""

from workstead._images.catalog import Images

__all__ = ["Images"]
