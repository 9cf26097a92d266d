# shellcheck shell=bash disable=SC2034
# Shared by the packaging tests. Each takes the build folder, and works in a scratch folder.
set -euo pipefail
# shellcheck source=scripts/lib.sh
source "$(dirname "${BASH_SOURCE[0]}")/../../scripts/lib.sh"
build=$(realpath "$1")
consumer=$root/test/package/consumer
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# expect CASE PATTERN COMMAND...: the command succeeds, and its output matches the pattern.
expect() {
  local output
  if output=$("${@:3}" 2>&1) && grep -qE -- "$2" <<<"$output"; then
    echo "ok $1"
  else
    printf '%s\nFAIL %s: wanted success and "%s" from: %s\n' "$output" "$1" "$2" "${*:3}"
    exit 1
  fi
}

# bare COMMAND...: runs it with no environment variable set.
bare() { timeout 120 env -i "$@"; }
