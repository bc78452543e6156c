# shellcheck shell=bash
# Sends a file with srcpcat from host 1 to host 2. The stream stays open after it,
# so that the cards can be inspected while SRCP is still attached.
size=$((2 << 20)) port=7000
head -c $size /dev/urandom >/tmp/file
file_sum=$(sha256sum </tmp/file)

# open_stream ATTACHMENT fast|socket|either SENDER RECEIVER takes what should carry the file, and each
# host's command. It returns once the file has arrived whole and in that way, with sender and
# receiver set to their pids, and feed to the sender's input.
# shellcheck disable=SC2086 # the commands are lists of words
open_stream() {
  local medium=$2
  rm -f feed sum rest {sender,receiver}.log
  mkfifo feed
  ipv4_before=([1]=$(ipv4_bytes 1) [2]=$(ipv4_bytes 2))
  redirects_before=$(redirects 2)

  start 2 $4 -v --stats -d -l $port 2>receiver.log > >(head -c $size | sha256sum >sum && cat >rest)
  receiver=$!
  await "the listener" says receiver.log listening
  ip netns exec host1 $3 -v --stats 192.0.2.2 $port <feed &>sender.log &
  sender=$!
  exec {feed}>feed
  # A stream begins on the socket, and how much it sends before the fast path is ready is chance.
  if [[ $medium != socket ]]; then
    await "the sender's fast path" says sender.log 'path (xdp|daemon):'
    await "the receiver's fast path" says receiver.log 'path (xdp|daemon):'
  fi
  timeout 60 cat /tmp/file >&"$feed" || fail "the sender did not take the file"
  await "the file" test -e rest
  [[ $(<sum) == "$file_sum" ]] || fail "the file arrived damaged"
  expect_carried "$1" "$medium"
}

close_stream() {
  exec {feed}>&-
  expect_exit 0 "$sender" "the sender"
  expect_exit 0 "$receiver" "the receiver"
  [[ ! -s rest ]] || fail "more arrived than was sent"
}

# expect_carried ATTACHMENT fast|socket|either holds the kernel's counters against what should have carried the file.
expect_carried() {
  local host found share shares="" frames
  for host in 1 2; do
    found=$(attachment $host)
    [[ $found == "$1" ]] || fail "host $host's attachment is $found, not $1"
    share=$((($(ipv4_bytes $host) - ipv4_before[host]) * 100 / size))
    shares+=" $share%"
    case $2 in
    fast) ((share < 10)) || fail "$share% of the file went through host $host's kernel" ;;
    socket) ((share >= 100)) || fail "only $share% of the file went through host $host's kernel" ;;
    esac
  done

  # The driver counts nothing in generic mode. Otherwise no frame is larger than 1500 bytes.
  frames=$(($(redirects 2) - redirects_before))
  case $1/$2 in
  none/* | generic/*) ((frames == 0)) ;;
  */fast) ((frames * 1500 >= size * 9 / 10)) ;;
  *) ((frames > 0)) ;;
  esac || fail "the driver redirected $frames frames"
  echo "$1; frames redirected: $frames; through the kernels:$shares" >>evidence.log
}

# transfer ATTACHMENT fast|socket|either COMMAND... runs the same command on both hosts.
transfer() {
  open_stream "$1" "$2" "${*:3}" "${*:3}"
  close_stream
}

expect_logged() { says "$1" "$2" || fail "$1 does not say \"$2\""; }
