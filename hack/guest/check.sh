# shellcheck shell=bash
# Runs checks: functions that end at the first command that fails.
failures=0

fail() {
  echo "$*" >&2
  exit 1
}

# note TEXT goes to the kernel's log, to show what a warning there followed.
note() { echo "<12>guest: $*" >/dev/kmsg; }

# Starting a process is slow in emulation, so what is polled uses the shell alone.
mkfifo /tmp/silence
pause() { read -rt "$1" <>/tmp/silence || true; }
says() { [[ -e $1 && $(<"$1") =~ $2 ]]; }

# await WHAT COMMAND... gives the command far longer to succeed than emulation needs.
await() {
  local deadline=$((SECONDS + 40))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "gave up waiting for $1"
    pause 0.05
  done
}

# expect_exit STATUS PID NAME
expect_exit() {
  local status=0
  await "$3 to exit" test ! -e "/proc/$2"
  wait "$2" || status=$?
  ((status == $1)) || fail "$3 exited with $status, not $1"
}

kill_jobs() {
  local pid
  for pid in $(jobs -p); do
    kill -KILL "$pid" 2>/dev/null || true
    wait "$pid" 2>/dev/null || true
  done
}

# check FUNCTION [ARGUMENT]... runs it in a folder of its own, and then inspects the cards.
check() {
  local name=$* start=$SECONDS folder status
  [[ $name =~ $pattern ]] || return 0
  folder=/tmp/${name// /-}
  mkdir "$folder"
  note "$name"
  # Any test of the subshell's status would turn off -e inside it.
  set +e
  (
    set -eE
    trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND failed" >&2' ERR
    trap kill_jobs EXIT
    cd "$folder"
    "$@"
    expect_cards_as_found
  ) &>"$folder/check.log"
  status=$?
  set -e
  if ((status == 0)); then
    echo "$name" >>"$logs/passed"
    printf 'ok      %-22s %3d s  %s\n' "$name" $((SECONDS - start)) "$(tail -n 1 "$folder/evidence.log")"
  else
    failures=$((failures + 1))
    echo "FAILED  $name"
    (cd "$folder" && tail -v -n 12 -- *.log | sed 's/^/        /')
    reset_cards
  fi
  install -D -m 644 -t "$logs/${folder##*/}" "$folder"/*.log
  rm -r "$folder"
}
