package bpf

// Debian keeps asm/types.h in a directory per architecture, which clang does not
// search when it targets BPF. Any of them will do.
//go:generate go tool bpf2go -tags linux -no-global-types steer steer.c -- -Wall -Wextra -Werror -idirafter /usr/include/x86_64-linux-gnu -idirafter /usr/include/aarch64-linux-gnu
