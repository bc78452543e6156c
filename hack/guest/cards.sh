# shellcheck shell=bash
# The checks that run on each kind of card.
source "$guest/check.sh"
source "$guest/hosts.sh"
source "$guest/stream.sh"

# The hosts share their files, so each daemon needs a socket of its own.
client() { echo "env SRCP_DAEMON=/run/host$1/srcpd.sock setpriv --reuid nobody --regid nogroup --clear-groups srcpcat ${*:2}"; }

# start_daemon HOST [FLAG]...
start_daemon() {
  : >"srcpd$1.log"
  start "$1" srcpd --iface eth0 --socket "/run/host$1/srcpd.sock" --group nogroup "${@:2}" 2>>"srcpd$1.log"
  daemon[$1]=$!
  await "srcpd on host $1" says "srcpd$1.log" 'msg=serving.*msg=ready|msg=ready.*msg=serving'
}

declare -A daemon_status=([TERM]=0 [KILL]=137) srcpcat_status=([TERM]=1 [KILL]=137)

# stop_daemon HOST SIGNAL
stop_daemon() {
  kill -"$2" "${daemon[$1]}"
  expect_exit "${daemon_status[$2]}" "${daemon[$1]}" srcpd
}

# through_daemons ATTACHMENT fast|either FLAG...
through_daemons() {
  start_daemon 1
  start_daemon 2
  open_stream "$1" "$2" "$(client 1 "${@:3}")" "$(client 2 "${@:3}")"
  close_stream
  stop_daemon 1 TERM
  stop_daemon 2 TERM
}

# Unless the fast path is zero-copy, auto may send bulk through the socket.
auto_medium() { if [[ $driver == zero-copy ]]; then echo fast; else echo either; fi; }

# plain WAY [FLAG]... sends the file in one of the ways that there are to choose a path.
plain() {
  local flags=("${@:2}")
  case $1 in
  udp) transfer none socket srcpcat --path udp "${flags[@]}" ;;
  xdp)
    transfer "$driver" fast srcpcat --path xdp "${flags[@]}"
    expect_logged sender.log "AF_XDP on eth0 \\(driver mode, ${driver/driver-copy/copying}, "
    ;;
  daemon) through_daemons "$driver" fast --path daemon "${flags[@]}" ;;
  auto)
    transfer none socket srcpcat "${flags[@]}"
    expect_logged sender.log SRCP_INTERFACE
    ;;
  auto-iface) transfer "$driver" "$(auto_medium)" srcpcat --iface eth0 "${flags[@]}" ;;
  auto-env) transfer "$driver" "$(auto_medium)" env SRCP_INTERFACE=eth0 srcpcat "${flags[@]}" ;;
  auto-daemon) through_daemons "$driver" "$(auto_medium)" "${flags[@]}" ;;
  *) fail "there is no way called $1" ;;
  esac
}

key() {
  (umask 077 && srcpcat --new-key >key)
  chown nobody key
  plain "$1" --key-file key
  start 2 srcpcat --path udp --key-file key -d -l "$port" -v 2>receiver.log
  await "the listener" says receiver.log listening
  ! ip netns exec host1 srcpcat --path udp -d 192.0.2.2 "$port" 2>stranger.log || fail "a sender without the key got in"
  expect_logged stranger.log "needs a key"
}

# Each lossy transfer has a port of its own, for which hack/kernels finds the bridge's count of drops.
loss() {
  touch "$logs/lossy"
  port=$((first_lossy_port + $(wc -l <"$logs/lossy")))
  echo "$port" >>"$logs/lossy"
  plain "$1"
  expect_logged sender.log '"retransmissions":[1-9]'
}

# virtio-net takes no program in driver mode if a frame is larger than a page.
jumbo() {
  set_mtu 9000
  case $1 in
  xdp)
    transfer generic fast srcpcat --path xdp
    expect_logged sender.log 'generic mode.*MTU'
    ;;
  daemon)
    through_daemons generic fast --path daemon
    expect_logged srcpd1.log MTU
    ;;
  auto-iface) transfer generic either srcpcat --iface eth0 ;;
  successor)
    start_daemon 2
    stop_daemon 2 KILL
    start_daemon 2
    stop_daemon 2 TERM
    through_daemons generic fast --path daemon
    ;;
  esac
  expect_cards_as_found
  set_mtu 1500
}

# A daemon that starts at once meets what the kernel has not yet released of the last one.
restarts() {
  local signal
  for signal in TERM KILL TERM KILL; do
    start_daemon 2
    stop_daemon 2 $signal
  done
  plain daemon
}

# A clean exit must restore the card even if it has to give up on telling the peer.
deserted() {
  set_mtu 9000
  open_stream generic fast "srcpcat --path xdp" "srcpcat --path xdp"
  kill -STOP "$receiver"
  kill -TERM "$sender"
  expect_exit 1 "$sender" "the sender"
  kill -TERM "$receiver"
  kill -CONT "$receiver"
  expect_exit 1 "$receiver" "the receiver"
  expect_cards_as_found
  set_mtu 1500
}

# TCP uses IPv6, so that the counters of IPv4 are SRCP's alone.
start_tcp() {
  start 2 nc.openbsd -dlnv 2001:db8::2 5000 >tcp-received 2>tcp.log
  tcp_receiver=$!
  await "TCP's listener" says tcp.log Listening
  until [[ -e tcp-stop ]]; do head -c 64K /dev/urandom && pause 0.3; done | tee tcp-sent | nc.openbsd -nN 2001:db8::2 5000 &
  tcp_sender=$!
}

tcp_beyond() { (($(stat -c %s tcp-received) > $1)); }

stop_tcp() {
  touch tcp-stop
  expect_exit 0 "$tcp_sender" "TCP's sender"
  expect_exit 0 "$tcp_receiver" "TCP's receiver"
  [[ $(sha256sum <tcp-sent) == "$(sha256sum <tcp-received)" ]] || fail "TCP's stream arrived damaged"
}

# life ATTACHMENT SIGNAL HOST has srcpd on that host and srcpcat's own AF_XDP on the other.
# The file crosses, and then the signal ends both in the middle of a flood.
life() {
  local attachment=$1 signal=$2 host=$3 command=([1]="srcpcat --path xdp" [2]="srcpcat --path xdp") pid flood
  command[host]=$(client "$host" --path daemon)
  start_daemon "$host"
  open_stream "$attachment" fast "${command[1]}" "${command[2]}"
  await "TCP to move" tcp_beyond "$(stat -c %s tcp-received)"

  cat /dev/zero >&"$feed" &
  flood=$! pid=([1]=$sender [2]=$receiver)
  exec {feed}>&-
  await "the flood" test -s rest
  note "SIG$signal, $attachment"
  kill -"$signal" "${pid[3 - host]}"
  stop_daemon "$host" "$signal"
  expect_exit "${srcpcat_status[$signal]}" "${pid[3 - host]}" srcpcat
  kill -KILL "${pid[host]}" 2>/dev/null || true
  wait "${pid[host]}" "$flood" || true

  # Generic XDP turns hardware GRO off, and a killed process cannot turn it on again.
  [[ $attachment/$signal != generic/KILL ]] || restore_hardware_gro
  expect_cards_as_found
  note "both have gone"
}

# lives COUNT driver|generic
lives() {
  local n attachment=$driver signals=(TERM KILL)
  if [[ $2 == generic ]]; then
    attachment=generic
    set_mtu 9000
  fi
  start_tcp
  for ((n = 0; n < $1; n++)); do
    note "life $((n + 1))"
    life "$attachment" "${signals[n % 2]}" $((1 + n / 2 % 2))
  done
  stop_tcp
  expect_cards_as_found
  set_mtu 1500
}

make_hosts
mkdir /run/host{1,2}
for way in udp xdp daemon auto auto-iface auto-env auto-daemon; do check plain $way; done
for way in udp xdp daemon; do check key $way; done
for way in udp xdp daemon; do check loss $way; done
for way in xdp daemon auto-iface successor; do check jumbo $way; done
check restarts
check deserted
check lives 20 driver
check lives 4 generic
((failures == 0))
