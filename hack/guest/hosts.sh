# shellcheck shell=bash
# Makes two hosts of the guest's two cards, and reads their state from the kernel.
# Host 1 is the guest's own network namespace. Each calls its card eth0.

on() { if (($1 == 1)); then "${@:2}"; else nsenter --net=/run/netns/host2 "${@:2}"; fi; }

# start HOST COMMAND... gives the command its host's /sys too, and leaves its own pid in $!.
start() { ip netns exec "host$1" "${@:2}" & }

make_hosts() {
  local host
  modprobe virtio_net
  ip netns attach host1 $$
  ip netns add host2
  ip link set eth1 netns host2 name eth0
  for host in 1 2; do
    on $host ip address add 192.0.2.$host/24 dev eth0
    on $host ip address add 2001:db8::$host/64 dev eth0 nodad
    on $host ip link set lo up
    on $host ip link set eth0 up
  done
  await "the link" ping -c 1 -W 1 192.0.2.2 >/dev/null
  note_cards

  # Without these the cards would not be the ones that the part is meant to cover.
  grep -qx '1: rx-gro-hw: on' /tmp/cards || fail "the cards have no hardware GRO to lose"
  [[ $(awk '$1 == "1:" && $2 == "Combined:" { printf "%d ", $3 }' /tmp/cards) == "$queues $((queues > 1 ? 2 : 1)) " ]] ||
    fail "the cards have the wrong queues: $(grep Combined /tmp/cards)"

  # virtio-net has offered zero-copy since Linux 6.13.
  driver='driver-copy'
  if [[ $dma == on ]] && dpkg --compare-versions "$(uname -r)" ge 6.13; then driver=zero-copy; fi
}

# "ip link" shows the MTU and any XDP program.
card_settings() {
  local host
  for host in 1 2; do
    on $host sh -c 'ethtool -k eth0 && ethtool -l eth0 && ethtool -g eth0 && ip -d link show eth0' | sed "s/^/$host: /"
  done
}

note_cards() { card_settings >/tmp/cards; }

# expect_cards_as_found allows a moment, since the kernel detaches a dead process's program in the background.
expect_cards_as_found() {
  local deadline=$((SECONDS + 5))
  until card_settings | diff /tmp/cards - >cards.log; do
    ((SECONDS < deadline)) || fail "a card's settings have changed"
    pause 0.2
  done
}

set_mtu() {
  on 1 ip link set eth0 mtu "$1"
  on 2 ip link set eth0 mtu "$1"
  note_cards
}

restore_hardware_gro() {
  on 1 ethtool -K eth0 rx-gro-hw on
  on 2 ethtool -K eth0 rx-gro-hw on
}

# Keeps one failure from spreading to the checks that follow.
reset_cards() {
  pause 2
  restore_hardware_gro || true
  set_mtu 1500
}

# attachment HOST prints none, generic, driver-copy or zero-copy.
# Debian's 6.1 cannot list AF_XDP sockets, but has no zero-copy on this driver either.
attachment() {
  case $(on "$1" ip link show eth0) in
  *" xdpgeneric "*) echo generic ;;
  *" xdp "*) if [[ $(on "$1" ss --xdp -ae) == *zc:1* ]]; then echo zero-copy; else echo driver-copy; fi ;;
  *) echo none ;;
  esac
}

# redirects HOST prints how many frames the driver has handed to AF_XDP. Linux 6.1 names the counters differently.
redirects() {
  on "$1" ethtool -S eth0 | awk '$1 ~ /^rx(_queue_)?[0-9]+_xdp_redirects:$/ { sum += $2; found = 1 } END { print sum; exit !found }'
}

# ipv4_bytes HOST prints how much has passed the kernel's IPv4, in and out.
ipv4_bytes() {
  # shellcheck disable=SC2016 # awk expands it
  on "$1" awk '$1 == "IpExt:" && !named++ { for (i = 2; i <= NF; i++) column[$i] = i; next }
    $1 == "IpExt:" { print $column["InOctets"] + $column["OutOctets"] }' /proc/net/netstat
}
