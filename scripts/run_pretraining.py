#!/usr/bin/env python3
"""A guarded stand-in for BERT's run_pretraining.py: the same flags, the same outputs."""

import importlib.util
import os
import sys

if __name__ == "__main__":
    if importlib.util.find_spec("guarded_bert") is None:  # Run from a clone, without installing.
        sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.realpath(__file__))))
    from guarded_bert.cli.main import main

    sys.exit(main(["pretrain", *sys.argv[1:]]))
