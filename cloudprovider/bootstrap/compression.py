"""gzip, which cloud-init reads for a whole file, a MIME part, or a file that it writes."""

import gzip
import io
import zlib

from cloudprovider.sdk import MiB


def unpacked(content: bytes) -> bytes:
    """Content that is not gzipped comes back as it is."""
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
            content = stream.read(MiB + 1)
    except (OSError, EOFError, zlib.error):
        raise ValueError("its gzip data is damaged or cut short: compress it again") from None
    if len(content) > MiB:
        raise ValueError("unpacked, it is larger than the limit of 1Mi")
    return content
