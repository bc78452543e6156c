# shellcheck shell=bash
# Runs the Go test binaries that hack/kernels has listed.
export SRCP_REQUIRE_VETH=1 SRCP_TEST_ALL_LINKS=1 SRCP_DAEMON=/nonexistent/srcpd.sock SRCP_TEST_SRCPCAT=/run/bin/srcpcat
failures=0

# test_package PACKAGE BINARY FLAG...
test_package() {
  local log=$logs/$2.log start=$SECONDS verdict=ok
  (cd "/mnt/source/$1" && "$2" -test.v "${@:3}") &>"$log" && grep -qx PASS "$log" || verdict=FAILED
  printf '%-7s %-18s %d passed, %d failed, %d skipped in %d s\n' $verdict "$1" "$(grep -c '^--- PASS' "$log")" \
    "$(grep -c '^--- FAIL' "$log")" "$(grep -c '^ *--- SKIP' "$log")" $((SECONDS - start))
  grep '^ *--- SKIP' "$log" || true
  grep '^--- PASS' "$log" >>"$logs/passed" || true
  if [[ $verdict != ok ]]; then
    failures=$((failures + 1))
    grep -vE '^ *(--- PASS|=== (RUN|PAUSE|CONT))' "$log" | tail -n 100 | sed 's/^/        /' || true
  fi
}

source /mnt/share/test-plan
((failures == 0))
