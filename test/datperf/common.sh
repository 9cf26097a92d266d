# shellcheck shell=bash disable=SC2034
# Shared by datperf's tests, which run in the top of the build tree.
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
scratch=$(mktemp -d)
background=()
trap 'kill "${background[@]}" 2>/dev/null || true; rm -rf "$scratch"' EXIT
adapter=${DAPPLE_TEST_IA:-dapple-shm}
datperf=(timeout 120 bin/datperf -P "$adapter")

fail() {
  cat "$scratch/output"
  echo "FAIL: $*"
  exit 1
}

# gives STATUS PATTERN COMMAND...: the command exits with that status and prints a line that matches.
gives() {
  local status=0
  "${@:3}" >"$scratch/output" 2>&1 || status=$?
  ((status == $1)) || fail "exit status $status, not $1, from: ${*:3}"
  also "$2"
}

# also PATTERN: the last command printed such a line too.
also() { grep -aqE -- "$1" "$scratch/output" || fail "no line matches: $1"; }

# json FILTER COMMAND...: the command succeeds, and the jq filter holds for its output.
json() {
  gives 0 '"format": 1' "${@:2}"
  jq -e "$1" "$scratch/output" >/dev/null || fail "not true: $1"
}

# serve COMMAND...: starts that server on a free port. Sets $server and $port.
serve() {
  rm -f "$scratch/pipe"
  mkfifo "$scratch/pipe"
  "$@" --server --port 0 --bind "${DAPPLE_TEST_ADDRESS:-127.0.0.1}" >"$scratch/pipe" 2>"$scratch/server" &
  server=$!
  background+=("$server")
  read -r _ _ _ port <"$scratch/pipe"
}

# server_gives STATUS [PATTERN]
server_gives() {
  local status=0
  wait "$server" || status=$?
  cp "$scratch/server" "$scratch/output"
  ((status == $1)) || fail "the server's exit status is $status, not $1"
  (($# == 1)) || also "$2"
}
