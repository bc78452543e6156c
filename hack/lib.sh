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
  DEBIAN_FRONTEND=noninteractive run apt-get install -qq --no-install-recommends $missing
}

# go_tool PACKAGE VERSION builds a command into the cache, once, and puts it on the PATH.
go_tool() {
  local folder=$cache/${1##*/}-$2
  [[ -x $folder/${1##*/} ]] || GOBIN=$folder run go install "$1@$2"
  PATH=$folder:$PATH
}
