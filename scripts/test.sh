#!/usr/bin/env bash
# Builds the wheel and tests it, from outside the checkout, with the TensorFlow that suits $PYTHON
# (default: python3): 1.15 on Python 3.7, 2.15 on 3.9 to 3.11, the newest on 3.12 and later.
# Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/environment.sh"

python=${PYTHON:-python3}
version=$(python_version "$python")
make_environment "py$version" "$python"
build_wheel
case $version in
  3.7) others=(bert-tensorflow==1.0.4) ;;
  3.9 | 3.10 | 3.11) others=(bert-tensorflow==1.0.4 huggingface_hub 'tokenizers<1') ;;
  *) others=(bert-tensorflow==1.0.4 huggingface_hub 'tokenizers<1' tf_keras) ;;
esac
install_wheel tf,convert pytest pytest-xdist "${others[@]}"

cd "$venv"
"$venv/bin/guarded-bert" --version
exec "$venv/bin/python" -m pytest -q -n auto --maxprocesses 4 -p no:cacheprovider "$root/tests" "$@"
