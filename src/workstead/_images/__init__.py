"""Images: fetched or built by skopeo and buildah, unpacked once by umoci, and found by name or digest."""

from workstead._images.catalog import Images, Unpacked

__all__ = ["Images", "Unpacked"]
