//go:build ignore

// The XDP program. doc.go lists the frames that it redirects.

#include <linux/bpf.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#define ETHERTYPE_IPV4 0x0800
#define ETHERTYPE_IPV6 0x86dd
#define PROTOCOL_UDP 17
#define IPV4_WITHOUT_OPTIONS 0x45 // version 4, a header of five words
#define IPV4_FRAGMENT_BITS 0x3fff // "more fragments" and the offset

#define SRCP_VERSION 0xc1
#define SRCP_VIA_KERNEL 0x80
#define SRCP_MIN_PACKET 20

// The kernel's own IP headers have bit-fields in the order of the machine that
// compiles them, which would be wrong for one of the two objects.
struct ethernet {
	__u8 destination[6];
	__u8 source[6];
	__be16 type;
};

struct ipv4 {
	__u8 version_and_words;
	__u8 traffic_class;
	__be16 total_length;
	__be16 id;
	__be16 fragment;
	__u8 ttl;
	__u8 protocol;
	__be16 checksum;
	__be32 source;
	__be32 destination;
};

struct ipv6 {
	__u8 version_and_flow[4];
	__be16 payload_length;
	__u8 next_header;
	__u8 hop_limit;
	__be32 source[4];
	__be32 destination[4];
};

// A UDP header and the first bytes of an SRCP packet.
struct datagram {
	__be16 source_port;
	__be16 destination_port;
	__be16 length;
	__be16 checksum;
	__u8 srcp_version;
	__u8 srcp_flags;
	__be16 srcp_length;
};

#define UDP_HEADER __builtin_offsetof(struct datagram, srcp_version)

// Mirrored by destination in destination_linux.go.
struct destination {
	__be32 address[4]; // IPv4 takes the first word
	__be16 port;
	__u8 ip_version;
	__u8 zero;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 65536);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct destination);
	__type(value, __u8);
} srcp_steered SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_XSKMAP);
	__uint(max_entries, 1); // Load sets the number of queues
	__type(key, __u32);
	__type(value, __u32);
} srcp_sockets SEC(".maps");

volatile const __u32 max_frame; // set by Load

// Reports whether an IP payload of the given length is one SRCP packet that may
// bypass the kernel. A UDP_SEGMENT batch that veth delivers whole fails the last
// test, and goes to the kernel to be split.
static __always_inline int is_srcp(const struct datagram *udp, __u32 length)
{
	return length >= UDP_HEADER + SRCP_MIN_PACKET &&
	       bpf_ntohs(udp->length) == length &&
	       udp->srcp_version == SRCP_VERSION &&
	       !(udp->srcp_flags & SRCP_VIA_KERNEL) &&
	       bpf_ntohs(udp->srcp_length) == length - UDP_HEADER;
}

// The two parsers report whether the room bytes at ip hold an SRCP packet, and if
// so fill in its destination.
static __always_inline int parse_ipv4(const struct ipv4 *ip, const void *end, __u32 room, struct destination *to)
{
	const struct datagram *udp = (const void *)(ip + 1);

	if ((const void *)(udp + 1) > end)
		return 0;
	if (ip->version_and_words != IPV4_WITHOUT_OPTIONS || ip->protocol != PROTOCOL_UDP)
		return 0;
	if (ip->fragment & bpf_htons(IPV4_FRAGMENT_BITS))
		return 0;
	__u32 total = bpf_ntohs(ip->total_length);
	if (total < sizeof(*ip) || total > room || !is_srcp(udp, total - sizeof(*ip)))
		return 0;

	to->address[0] = ip->destination;
	to->port = udp->destination_port;
	to->ip_version = 4;
	return 1;
}

static __always_inline int parse_ipv6(const struct ipv6 *ip, const void *end, __u32 room, struct destination *to)
{
	const struct datagram *udp = (const void *)(ip + 1);

	if ((const void *)(udp + 1) > end)
		return 0;
	if (ip->version_and_flow[0] >> 4 != 6 || ip->next_header != PROTOCOL_UDP)
		return 0;
	__u32 payload = bpf_ntohs(ip->payload_length);
	if (sizeof(*ip) + payload > room || !is_srcp(udp, payload))
		return 0;

	__builtin_memcpy(to->address, ip->destination, sizeof(to->address));
	to->port = udp->destination_port;
	to->ip_version = 6;
	return 1;
}

SEC("xdp")
int srcp_steer(struct xdp_md *ctx)
{
	// Subtracting data from data_end would make the verifier demand CAP_PERFMON.
	__u32 length = bpf_xdp_get_buff_len(ctx);
	const struct ethernet *frame = (const void *)(long)ctx->data;
	const void *end = (const void *)(long)ctx->data_end;
	const void *ip = frame + 1;

	if (length > max_frame || ip > end)
		return XDP_PASS;

	__u32 room = length - sizeof(*frame);
	struct destination to = {};
	int found = 0;

	if (frame->type == bpf_htons(ETHERTYPE_IPV4))
		found = parse_ipv4(ip, end, room, &to);
	else if (frame->type == bpf_htons(ETHERTYPE_IPV6))
		found = parse_ipv6(ip, end, room, &to);
	if (!found || !bpf_map_lookup_elem(&srcp_steered, &to))
		return XDP_PASS;

	return bpf_redirect_map(&srcp_sockets, ctx->rx_queue_index, XDP_PASS);
}
