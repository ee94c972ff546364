"""Bytes and where they live: files, patterns, compression, checksums and the C code."""
