"""Move files between the host and a workspace. Folders and archives alike are read and written as entries."""

from workstead._fs.transfer.exporting import export_to
from workstead._fs.transfer.importing import import_from

__all__ = ["export_to", "import_from"]
