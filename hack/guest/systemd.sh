# shellcheck shell=bash
# Installs the Debian package under systemd, and carries data through its unit, on host 1.
source "$guest/check.sh"
source "$guest/hosts.sh"
source "$guest/stream.sh"

property() { systemctl show --value -p "$1" srcpd; }

serving() { [[ $(srcpd status 2>&1) == *serving* ]]; }

# carry ATTACHMENT sends the file as a user whose only privilege is the group srcp.
carry() {
  await "the unit to serve" serving
  open_stream "$1" fast "setpriv --reuid nobody --regid nogroup --groups srcp srcpcat --path daemon" "srcpcat --path xdp"
  close_stream
}

stop_unit() {
  systemctl stop srcpd
  [[ $(property Result) == success ]] || fail "the unit stopped with the result $(property Result)"
  [[ ! -e /run/srcp ]] || fail "the unit left /run/srcp behind"
}

# unit CASE starts the unit as docs/srcpd.md says to.
unit() {
  trap 'kill_jobs; systemctl stop srcpd; journalctl -u srcpd -o cat >journal.log' EXIT
  [[ $1 != jumbo ]] || set_mtu 9000
  systemctl enable --now srcpd
  [[ $(stat -c %U "/proc/$(property MainPID)/") == srcp ]] || fail "the unit does not run as the user srcp"
  case $1 in
  start) carry "$driver" ;;
  restart)
    systemctl restart srcpd
    carry "$driver"
    ;;
  kill)
    await "the unit to serve" serving
    kill -KILL "$(property MainPID)"
    carry "$driver"
    [[ $(property NRestarts) == 1 ]] || fail "systemd restarted the unit $(property NRestarts) times"
    ;;
  jumbo) carry generic ;;
  esac
  stop_unit
  expect_cards_as_found
  set_mtu 1500
}

removal() {
  systemctl enable --now srcpd
  await "the unit to serve" serving
  dpkg --purge srcp
  [[ $(property ActiveState) == inactive ]] || fail "the unit outlived its package"
  echo "the unit is gone" >evidence.log
}

[[ $(</proc/1/comm) == systemd ]] || fail "systemd is not the first process"
make_hosts
# dpkg's records are empty here, so it cannot know that systemd is installed.
mkdir -p /var/lib/dpkg
dpkg --force-depends --install /mnt/share/dist/srcp_*_amd64.deb &>"$logs/dpkg.log" || fail "$(<"$logs/dpkg.log")"
echo 'SRCPD_OPTIONS="--iface eth0"' >/etc/default/srcpd

for case in start restart kill jumbo; do check unit $case; done
check removal
((failures == 0))
