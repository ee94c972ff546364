# shellcheck shell=bash
# Sourced by the other scripts: makes a virtual environment under .venvs and installs into it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PIP_DISABLE_PIP_VERSION_CHECK=1
unset PYTHONDONTWRITEBYTECODE  # See pip_install.
newest=  # The --newest option of a script, if it was given.

# Usage: make_environment NAME PYTHON. Sets $venv, and $lock to requirements/locks/NAME.txt, or to
# an empty file for the newest versions. Keeps an environment that was made from the same lock.
make_environment() {
  venv=$root/.venvs/$1
  lock=$root/requirements/locks/$1.txt
  if [ -n "$newest" ]; then
    lock=/dev/null
  elif [ ! -f "$lock" ]; then
    echo "There is no lock file for $1. Set PYTHON to another Python, or pass --newest." >&2
    return 2
  elif [ -x "$venv/bin/python" ] && cmp -s "$lock" "$venv/lock.txt"; then
    return
  fi
  echo "Setting up $venv; this may take a few minutes." >&2
  "$2" -m venv --clear "$venv"
  pip_install --upgrade --requirement "$root/requirements/build.in"
  cat "$lock" >"$venv/lock.txt"
}

python_version() {
  "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])'
}

# Usage: pip_install PIP ARGUMENTS. Python compiles the few modules that it needs on first use.
pip_install() {
  "$venv/bin/python" -m pip install --quiet --no-compile --no-build-isolation --prefer-binary \
    --constraint "$lock" "$@"
}

# Usage: build_wheel. Sets $wheel to one built through the sdist, as a release would be, with the
# sdist beside it. One wheel serves every Python, so $GUARDED_BERT_WHEEL can name an earlier one.
build_wheel() {
  local out=$venv/dist
  wheel=${GUARDED_BERT_WHEEL:-}
  if [ -n "$wheel" ]; then
    return
  fi
  rm -rf "$out"
  if ! "$venv/bin/python" -m build --no-isolation --outdir "$out" "$root" >"$venv/build.log" 2>&1; then
    cat "$venv/build.log" >&2
    return 1
  fi
  wheel=$(echo "$out"/*.whl)
}

# Usage: install_wheel EXTRAS [PIP ARGUMENTS]. Replaces an earlier build of the same version.
install_wheel() {
  pip_install "${wheel}[$1]" "${@:2}"
  pip_install --force-reinstall --no-deps "$wheel"
}

# Usage: run_tests PYTEST ARGUMENTS. From outside the checkout, so that the wheel is what runs.
run_tests() {
  (cd "$venv" && bin/python -m pytest -q -n auto --maxprocesses 4 -p no:cacheprovider "$@")
}
