import gzip
import lzma

import pytest


@pytest.fixture
def write_file(tmp_path):
    """Write text or bytes to a temporary file. Text is compressed as the name's suffix says."""

    def write_file(content, name="m.csv"):
        path = tmp_path / name
        if isinstance(content, str):
            compress = {".gz": gzip.compress, ".xz": lzma.compress}.get(path.suffix, bytes)
            content = compress(content.encode())
        path.write_bytes(content)
        return path

    return write_file
