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

# Whether any of these packages is.
is_installed() { grep -qx installed <<<"$(dpkg-query -Wf '${db:Status-Status}\n' "$@" 2>/dev/null)"; }

# Prints the first of these packages that apt can install, or else the last.
first_available() {
  while (($# > 1)) && [[ $(LC_ALL=C apt-cache policy "$1") != *'Candidate: '[0-9]* ]]; do shift; done
  echo "$1"
}

# install_packages GROUP...: installs what is missing from those groups of packages.txt.
install_packages() {
  local group entries entry choices missing=() refreshed=''
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian: the equivalents of scripts/packages.txt ($*) must be installed." >&2
    return
  fi
  while read -r -u 3 group entries; do
    [[ " $* " == *" $group "* ]] || continue
    for entry in $entries; do
      IFS='|' read -ra choices <<<"$entry"
      is_installed "${choices[@]}" && continue
      [[ $refreshed ]] || as_root apt-get update -qq || echo 'Some package lists could not be refreshed.' >&2
      refreshed=yes
      missing+=("$(first_available "${choices[@]}")")
    done
  done 3<"$root/scripts/packages.txt"
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" \
    >/dev/null || die "cannot install ${missing[*]}"
}

# build_release FOLDER: an optimised build without the tests. It prints nothing unless it fails.
build_release() {
  local output
  echo "Building in $1" >&2
  output=$(cmake -S "$root" -B "$1" -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=OFF 2>&1 &&
    cmake --build "$1" 2>&1) || die "the build failed:"$'\n'"$output"
}
