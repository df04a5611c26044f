"""Reading the files that people give to commands: manifests, cluster dumps and the config."""

from muster.inputs.documents import Document, read_documents, read_objects
from muster.inputs.errors import InputError, printable

__all__ = ["Document", "InputError", "printable", "read_documents", "read_objects"]
