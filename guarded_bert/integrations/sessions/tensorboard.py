"""A report in TensorBoard's text tab."""

from __future__ import annotations

from ...findings import Report
from ...findings.text import printable
from ..compat import tf

TAG = "guarded_bert/report"


def write_report(folder: str, report: Report, origin: str | None, step: int) -> None:
    lines = (str(report) or "no findings").splitlines()
    lines += [str(report.coverage)] if report.coverage.files else []
    lines += [printable(origin)] if origin else []
    text = "\n".join(f"    {line}" for line in lines)  # An indented block is not read as Markdown.
    metadata = tf.SummaryMetadata(plugin_data=tf.SummaryMetadata.PluginData(plugin_name="text"))
    value = tf.Summary.Value(tag=TAG, metadata=metadata, tensor=tf.make_tensor_proto(text))
    writer = tf.summary.FileWriterCache.get(folder)
    writer.add_summary(tf.Summary(value=[value]), step)
    writer.flush()
