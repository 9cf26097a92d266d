# shellcheck shell=bash
# Shared by the scripts in this folder. Sets $root, the top of the source tree.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# install_packages GROUP...: installs what is missing from those groups of packages.txt.
install_packages() {
  local group names name missing=()
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian: the equivalents of scripts/packages.txt ($*) must be installed." >&2
    return
  fi
  while read -r group names; do
    [[ " $* " == *" $group "* ]] || continue
    for name in $names; do
      [[ $(dpkg-query -Wf '${db:Status-Status}' "$name" 2>/dev/null) == installed* ]] || missing+=("$name")
    done
  done <"$root/scripts/packages.txt"
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq || echo 'Some package lists could not be refreshed.' >&2
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" \
    >/dev/null || die "cannot install ${missing[*]}"
}
