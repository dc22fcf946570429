# Sourced by the other scripts. Moves to the checkout's root and sets $python to an interpreter
# that has the project's dependencies: SVCMIRROR_PYTHON, or else that of .cache/venv.

cd "$(dirname "${BASH_SOURCE[0]}")/.."

retry() {
  local pause
  for pause in 5 20; do
    "$@" && return
    echo "'$*' failed; trying again in $pause s" >&2
    sleep "$pause"
  done
  "$@"
}

recent_python() {
  local candidate
  for candidate in python3 python3.14 python3.13 python3.12 python3.11; do
    if "$candidate" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
      echo "$candidate"
      return
    fi
  done
  echo "svcmirror needs Python 3.11 or later, and none is on PATH" >&2
  return 1
}

# make_environment FOLDER [INTERPRETER [EXTRAS]]
# The environment is made again when the requirements change or the checkout moves.
make_environment() {
  local folder=$1 base=${2:-} extras=${3:-grpc,test,lint} wanted
  wanted="$folder $(sed -n '/^\[options\]/,/^\[tool:pytest\]/p' setup.cfg | cat - constraints.txt | cksum)"
  if [ -x "$folder/bin/python" ] && [ "$(cat "$folder/.made" 2>/dev/null)" = "$wanted" ]; then
    return
  fi
  echo "Installing the Python dependencies into $folder" >&2
  [ -n "$base" ] || base=$(recent_python)
  "$base" -m venv --clear "$folder"
  retry "$folder/bin/python" -m pip install --quiet --disable-pip-version-check \
    --constraint constraints.txt --editable ".[$extras]"
  echo "$wanted" >"$folder/.made"
}

python=${SVCMIRROR_PYTHON:-$PWD/.cache/venv/bin/python}
[ -n "${SVCMIRROR_PYTHON:-}" ] || make_environment "$PWD/.cache/venv"
