#!/usr/bin/env bash
# Builds the wheel and tests it, from outside the checkout, with the TensorFlow that suits $PYTHON
# (default: python3): 1.15 on Python 3.7, 2.15 on 3.9 to 3.11, the newest on 3.12 and later.
# Usage: test.sh [--all] [PYTEST ARGUMENTS]. --all adds the slow tests, some of which download
# models, and those of Model Garden and transformers (2.15) or keras-hub (the newest).
set -euo pipefail
source "$(dirname "$0")/environment.sh"

python=${PYTHON:-python3}
version=$(python_version "$python")
all=
if [ "${1:-}" = --all ]; then
  all=--slow
  shift
fi
case $version in
  3.7 | 3.8) others=() libraries=() ;;
  3.9 | 3.10 | 3.11)
    others=(huggingface_hub 'tokenizers<1')
    libraries=(tf-models-official==2.15.0 transformers==4.44.2)
    ;;
  *)
    others=(huggingface_hub 'tokenizers<1' ipykernel tf_keras)
    libraries=(keras-hub==0.32.0 'keras<3.16')
    ;;
esac

make_environment "py$version" "$python"
build_wheel
install_wheel tf,convert pytest pytest-xdist bert-tensorflow==1.0.4 "${others[@]}"
"$venv/bin/guarded-bert" --version
run_tests "$root/tests" --ignore "$root/tests/libraries" $all "$@"

if [ -n "$all" ] && [ ${#libraries[@]} != 0 ]; then
  make_environment "libraries$version" "$python"  # They pin and patch Keras in their own ways.
  install_wheel tf,convert pytest pytest-xdist "${libraries[@]}"
  run_tests "$root/tests/libraries" --slow --dist loadfile
fi
