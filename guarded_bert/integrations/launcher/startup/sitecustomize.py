"""Python imports this as it starts. Any Python that the script starts does too, however old."""

import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]

# Another environment may lack the package, or hold it for another Python.
_is_launchers = os.environ.get("GUARDED_BERT_PYTHON") == sys.prefix
sys.path.extend([os.path.abspath(os.path.join(_here, *[os.pardir] * 4))] * _is_launchers)
try:
    from guarded_bert.integrations.launcher.launch import start
except (ImportError, SyntaxError):
    if _is_launchers:
        raise
else:
    start()
finally:
    del sys.path[len(sys.path) - _is_launchers :]

# The user's own comes next. Python passes over an ImportError for it in silence.
_self = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
