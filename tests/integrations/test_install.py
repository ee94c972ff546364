"""`install` and `uninstall`, and the notebook's way to them."""

import re
import sys

import pytest
from support import data, flow, lab
from support.flow import stops_with, tf

import guarded_bert


def patchable():
    """Every function and method of the frameworks' loaded modules."""
    found = {}
    for name, module in list(sys.modules.items()):
        if re.match("tensorflow|keras|tf_keras|argparse|sys$", name):
            members = dict(getattr(module, "__dict__", {}))
            owners = [members, *(vars(each) for each in members.values() if type(each) is type)]
            found.update({(id(f), key): f for o in owners for key, f in o.items() if callable(f)})
    return found


def test_uninstall_removes_every_patch_however_often_it_was_installed():
    guarded_bert.install()
    guarded_bert.uninstall()
    before, run = patchable(), tf.Session.run
    guarded_bert.install()
    patched = tf.Session.run
    guarded_bert.install()
    assert tf.Session.run is patched is not run and patchable().keys() != before.keys()
    guarded_bert.uninstall()
    guarded_bert.uninstall()
    assert patchable().keys() == before.keys()


def test_it_guards_what_follows_and_nothing_after_that():
    paths = lab.rows()
    data.cut(paths[3], -5)

    def read():
        return flow.drain(lambda: flow.parsed(paths, {"kind": tf.FixedLenFeature([], tf.int64)}))

    guarded_bert.install()
    with stops_with("truncated-record"):
        read()
    guarded_bert.uninstall()
    with pytest.raises(tf.errors.DataLossError) as caught:
        read()
    assert not isinstance(caught.value, guarded_bert.GuardError)


CELLS = [
    "%load_ext guarded_bert",
    "import numpy as np, tensorflow as tf\n"
    "layers, ids = tf.keras.layers, np.array([[1, 50]] * 4)\n"
    "model = tf.keras.Sequential([tf.keras.Input([2]), layers.Embedding(50, 1)])\n"
    "model.compile('sgd', 'mse')",
    "model.fit(ids, ids, verbose=0)",
    "ids -= 1",
    "model.fit(ids, ids, verbose=0)",
]


@pytest.mark.slow
@flow.needs_eager
def test_a_notebook_shows_the_finding_and_the_users_line():
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import KernelManager

    manager = KernelManager(transport="ipc")
    manager.start_kernel()
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(60)
        options = {"reply": True, "timeout": 120, "stop_on_error": False}
        replies = [client.execute(cell, **options)["content"] for cell in CELLS]
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert [reply["status"] for reply in replies] == ["ok", "ok", "error", "ok", "ok"]
    shown = "\n".join(replies[2]["traceback"])
    assert "error[value-out-of-range]" in shown and CELLS[2] in shown
    assert len(shown.splitlines()) < 12 and "guarded_bert/" not in shown
