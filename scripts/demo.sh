#!/usr/bin/env bash
# Installs guarded_bert and a TensorFlow that suits $PYTHON (default: python3), and runs the demo.
# Usage: demo.sh [--newest]. --newest takes the newest versions in place of the locked ones.
set -euo pipefail
source "$(dirname "$0")/environment.sh"

case $* in
  '' | --newest) newest=$* ;;
  *)
    echo "Usage: scripts/demo.sh [--newest]" >&2
    exit 2
    ;;
esac

python=${PYTHON:-python3}
version=$(python_version "$python")
make_environment "py$version" "$python"
build_wheel
install_wheel tf
exec "$venv/bin/guarded-bert" demo
