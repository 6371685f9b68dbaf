"""Models, policies and results in files. docs/formats.md describes each format."""

from sparse_bellman.formats.files import (
    SAVE_SUFFIXES,
    is_continuous_file,
    list_input_files,
    list_output_files,
    load,
    read_stored_gamma,
    save,
)
from sparse_bellman.formats.npz import mapped_members
from sparse_bellman.formats.policies import load_policy
from sparse_bellman.formats.results import write_results

__all__ = [
    "SAVE_SUFFIXES",
    "is_continuous_file",
    "list_input_files",
    "list_output_files",
    "load",
    "load_policy",
    "mapped_members",
    "read_stored_gamma",
    "save",
    "write_results",
]
