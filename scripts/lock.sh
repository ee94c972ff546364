#!/usr/bin/env bash
# Writes requirements/locks/NAME.txt for every environment, with the newest versions allowed.
# Usage: lock.sh [--keep]. --keep only follows changed requirements, and keeps the other versions.
# It installs uv for itself, with $PYTHON (default: python3).
set -euo pipefail
source "$(dirname "$0")/environment.sh"
cd "$root"

case $* in
  '') upgrade=--upgrade ;;
  --keep) upgrade=--no-upgrade ;;
  *)
    echo "Usage: scripts/lock.sh [--keep]" >&2
    exit 2
    ;;
esac

# Wheels only, so that no compiler is needed. These have no wheel, and install without one.
sources=gast,promise,seqeval

# Usage: write_lock NAME PYTHON_VERSION INPUT [UV ARGUMENTS]
write_lock() {
  echo "Locking $1" >&2
  "$venv/bin/uv" pip compile --quiet "$upgrade" --custom-compile-command scripts/lock.sh \
    --python "$venv/bin/python" --python-version "$2" --python-platform x86_64-manylinux_2_28 \
    --only-binary :all: --no-binary "$sources" --no-annotate \
    --output-file "requirements/locks/$1.txt" \
    requirements/build.in "requirements/$3.in" "${@:4}" >/dev/null
}

make_environment uv "${PYTHON:-python3}"
pip_install --requirement requirements/uv.in

for version in 3.7 3.8 3.9 3.10 3.11 3.12 3.13; do
  write_lock "py$version" "$version" tests pyproject.toml --extra tf --extra convert
done
for version in 3.9 3.10 3.11 3.12 3.13; do
  write_lock "libraries$version" "$version" libraries pyproject.toml --extra tf --extra convert
done
write_lock tf1.14 3.7 tf1.14 pyproject.toml --extra convert
write_lock tf2.10 3.10 tf2.10 pyproject.toml --extra convert
write_lock bare 3.11 bare pyproject.toml --extra beam
write_lock tools 3.12 tools
write_lock uv 3.8 uv  # What installs on the oldest Python that uv supports installs on the others.
