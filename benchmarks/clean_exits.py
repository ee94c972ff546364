"""How many launched runs of a healthy job end badly, as when a thread is left inside TensorFlow.

The job is Keras's fit under MirroredStrategy on two logical CPUs. It reads TFRecords and saves at
its end. Run this beside other work, since only a busy machine shows the fault.

Usage: python benchmarks/clean_exits.py [RUNS]
"""

from __future__ import annotations

import collections
import subprocess
import sys
import tempfile
from pathlib import Path

from corpus import VOCAB_SIZE, make_frames, write_shards

JOB = f"""
import glob, keras, tensorflow as tf
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
spec = {{"input_ids": tf.io.FixedLenFeature([128], tf.int64)}}
rows = tf.data.TFRecordDataset(glob.glob("data/*")).batch(64)
rows = rows.map(lambda records: (tf.io.parse_example(records, spec)["input_ids"],) * 2)
with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
    layers = [keras.Input([128], dtype="int64"), keras.layers.Embedding({VOCAB_SIZE}, 1)]
    model = keras.Sequential(layers)
    model.compile("sgd", "mae")
model.fit(rows, verbose=0)
model.save("model.keras")
tf.train.Checkpoint(model=model).save("ckpt")
"""


def main(scratch: Path, runs: int) -> None:
    write_shards(scratch / "data", make_frames(128, 256), 2, 10**5)
    (scratch / "job.py").write_text(JOB)
    command = [sys.executable, "-m", "guarded_bert", "run", "job.py"]
    codes: collections.Counter[int] = collections.Counter()
    for _ in range(runs):
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        codes[done.returncode] += 1
        print(done.stderr * bool(done.returncode), "runs by exit code:", dict(codes), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), int(sys.argv[1]) if sys.argv[1:] else 200)
