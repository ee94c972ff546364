# Sourced by demo.sh and test.sh: makes a virtual environment under .venvs and installs into it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
export PIP_DISABLE_PIP_VERSION_CHECK=1

# Usage: make_environment NAME PYTHON. Sets $venv, and keeps an environment that is already there.
make_environment() {
  venv=$root/.venvs/$1
  if [ ! -x "$venv/bin/pip" ]; then
    echo "Setting up $venv; TensorFlow makes this take a few minutes." >&2
    "$2" -m venv --clear "$venv"
    "$venv/bin/python" -m pip install --quiet --upgrade pip
  fi
}

python_version() {
  "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])'
}

# Usage: build_wheel. Sets $wheel to one built through the sdist, as a release would be.
build_wheel() {
  local out=$venv/dist
  rm -rf "$out"
  "$venv/bin/python" -m pip install --quiet build
  if ! "$venv/bin/python" -m build --outdir "$out" "$root" >"$venv/build.log" 2>&1; then
    cat "$venv/build.log" >&2
    return 1
  fi
  wheel=$(echo "$out"/*.whl)
}

# Usage: install_wheel EXTRAS [PACKAGE...]. Replaces an earlier build of the same version.
install_wheel() {
  "$venv/bin/python" -m pip install --quiet "${wheel}[$1]" "${@:2}"
  "$venv/bin/python" -m pip install --quiet --force-reinstall --no-deps "$wheel"
}

# Usage: run_tests PYTEST ARGUMENTS. From outside the checkout, so that the wheel is what runs.
run_tests() {
  (cd "$venv" && bin/python -m pytest -q -n auto --maxprocesses 4 -p no:cacheprovider "$@")
}
