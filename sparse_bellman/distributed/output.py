"""Write a distributed vector to one .npy file.

MPI-IO is needed because the ranks' byte ranges are not page-aligned: on NFS, plain writes from
two machines to one page can overwrite each other.
"""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from sparse_bellman.distributed.collectives import MPI, WORLD, synchronize_errors
from sparse_bellman.formats.atomic import write_atomically


def write_values(path: Path, values: np.ndarray, first_state: int, n_states: int) -> None:
    """Collectively write a float64 vector. This rank's `values` start at `first_state`."""
    with ExitStack() as on_success:
        destination = None
        with synchronize_errors():
            if WORLD.rank == 0:
                temporary_path = on_success.enter_context(write_atomically(path))
                destination = str(temporary_path), _write_header(temporary_path, n_states)
        file_name, header_size = WORLD.bcast(destination)
        with synchronize_errors():
            try:
                _write_range(file_name, header_size + values.itemsize * first_state, values)
            except MPI.Exception as error:
                raise OSError(f"{path}: rank {WORLD.rank} cannot write it: {error}") from None
        with synchronize_errors():
            on_success.close()


def _write_header(path: Path, n_states: int) -> int:
    """Create the file with its header, and return the header's size in bytes."""
    header = {"descr": np.dtype(np.float64).str, "fortran_order": False, "shape": (n_states,)}
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        return file.tell()


def _write_range(file_name: str, offset: int, values: np.ndarray) -> None:
    file, status = MPI.File.Open(WORLD, file_name, MPI.MODE_WRONLY), MPI.Status()
    try:
        file.Write_at(offset, values, status)
    finally:
        file.Close()  # Collective, and it flushes.
    if status.Get_count(MPI.DOUBLE) != len(values):  # A short write is not an MPI error.
        raise MPI.Exception(MPI.ERR_IO)
