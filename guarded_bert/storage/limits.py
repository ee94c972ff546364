"""The most that is ever held in memory because a file says so. All are far above real use."""

MIB = 1 << 20

RECORD_BYTES = 64 * MIB
INFLATE_BYTES = 1 * MIB  # Of a compressed stream, at a time, however well it compresses.
INDEX_BYTES = 64 * MIB  # Of a checkpoint index, before and after decompression.
TEXT_BYTES = 64 * MIB  # Of a config, vocabulary or checkpoint state file.
MANIFEST_BYTES = 1024 * MIB
FEATURES = 1024  # Distinct feature names in one file.


class BeyondLimit(Exception):
    """A file asks for more than a limit allows. It is refused, but it may be intact."""
