# Sourced by the scripts beside it, from the root of the tree.
PATH=$PATH:/usr/sbin:/sbin:/usr/local/go/bin # sudo drops the last
cache=${XDG_CACHE_HOME:-$HOME/.cache}/srcp

run() {
  echo "+ $*"
  "$@"
}

# need COMMAND:PACKAGE... installs the package of each missing command, or /path/pattern.
need() {
  local pair missing=""
  for pair; do
    command -v "${pair%:*}" >/dev/null || { [[ $pair == /* ]] && compgen -G "${pair%:*}" >/dev/null; } ||
      missing+=" ${pair#*:}"
  done
  [[ $missing ]] || return 0
  if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
    echo "$0: install these packages first:$missing" >&2
    exit 1
  fi
  run apt-get update -qq
  install_without_services $missing
}

# Debian starts a server as it installs it, and at every boot. Tests start their own, so the
# commands with which a package would do that are replaced, for this installation alone.
install_without_services() (
  stand_ins=$(mktemp -d)
  trap 'rm -rf "$stand_ins"' EXIT
  for name in invoke-rc.d update-rc.d deb-systemd-invoke deb-systemd-helper; do
    ln -s /bin/true "$stand_ins/$name"
  done
  DEBIAN_FRONTEND=noninteractive run apt-get install -qq --no-install-recommends \
    -o DPkg::Path="$stand_ins:/usr/sbin:/usr/bin:/sbin:/bin" "$@"
)

# go_tool PACKAGE VERSION builds a command into the cache, once, and puts it on the PATH.
go_tool() {
  local folder=$cache/${1##*/}-$2
  [[ -x $folder/${1##*/} ]] || GOBIN=$folder run go install "$1@$2"
  PATH=$folder:$PATH
}
