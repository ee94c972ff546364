"""A model of an object store behind tf.io.gfile, which counts calls and fetched bytes.

As in TensorFlow's GCS file system, each open file has one buffer, and a read outside it fetches
64 MiB from there on. GFile reads 512 KiB at a time, and seeks by reading the byte before.
"""

import collections
import fnmatch
import os
import threading
from types import SimpleNamespace

import tensorflow as tf

MIB = 1 << 20
ROOT = "model://bucket/"


class Bucket:
    def __init__(self, monkeypatch):
        self.objects = {}  # The local file behind each name.
        self.calls = collections.Counter()
        self.fetched = 0
        self.before = lambda call, path: None  # For a test to fail or hold up a call.
        self._lock = threading.Lock()
        for name in ("exists", "stat", "glob", "listdir", "isdir", "GFile"):
            monkeypatch.setattr(tf.io.gfile, name, self._standing_in(name))

    def put(self, name, local):
        self.objects[ROOT + name] = os.path.abspath(local)
        return ROOT + name

    def reset(self):
        self.calls.clear()
        self.fetched = 0

    def _standing_in(self, name):
        real = getattr(tf.io.gfile, name)

        def call(path, *args, **options):
            if not str(path).startswith(ROOT.rstrip("/")):
                return real(path, *args, **options)
            self.count(name, path)
            return getattr(self, name)(path)

        return call

    def count(self, call, path, fetched=0):
        self.before(call, path)
        with self._lock:
            self.calls[call] += 1
            self.fetched += fetched

    def local(self, path):
        if path not in self.objects:
            raise tf.errors.NotFoundError(None, None, f"{path} not found")
        return self.objects[path]

    def exists(self, path):
        return path in self.objects or self.isdir(path)

    def isdir(self, path):
        return bool(self.listdir(path))

    def listdir(self, path):
        start = path.rstrip("/") + "/"
        return [name[len(start) :] for name in self.objects if name.startswith(start)]

    def glob(self, pattern):
        return fnmatch.filter(self.objects, pattern)

    def stat(self, path):
        found = os.stat(self.local(path))
        return SimpleNamespace(
            length=found.st_size, mtime_nsec=found.st_mtime_ns, is_directory=False
        )

    def GFile(self, path):
        return _Open(self, path)


class _Open:
    def __init__(self, bucket, path):
        self._bucket, self._path, self._local = bucket, path, bucket.local(path)
        self._size = os.path.getsize(self._local)
        self._position = self._read_ahead = 0
        self._buffer = range(0)

    def _touch(self, start, stop):
        stop = min(stop, self._size)
        while start < stop:
            if start not in self._buffer:
                self._buffer = range(start, min(start + 64 * MIB, self._size))
                self._bucket.count("fetch", self._path, len(self._buffer))
            start = self._buffer.stop

    def seek(self, offset):
        if not self._position <= offset < self._read_ahead:
            self._touch(max(offset - 1, 0), offset)
            self._read_ahead = offset
        self._position = offset

    def read(self, size):
        while self._read_ahead < min(self._position + size, self._size):
            self._touch(self._read_ahead, self._read_ahead + MIB // 2)
            self._read_ahead += MIB // 2
        with open(self._local, "rb") as file:
            file.seek(self._position)
            content = file.read(size)
        self._position += len(content)
        return content
