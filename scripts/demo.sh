#!/usr/bin/env bash
# Installs guarded_bert and a TensorFlow that suits $PYTHON (default: python3), and runs the demo.
set -euo pipefail
source "$(dirname "$0")/environment.sh"

python=${PYTHON:-python3}
make_environment "py$(python_version "$python")" "$python"
build_wheel
install_wheel tf
exec "$venv/bin/guarded-bert" demo
