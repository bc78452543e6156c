-- A Wireshark dissector for SRCP, version 1. docs/protocol.md has the format, and
-- docs/capture.md the use:
--
--     tshark -X lua_script:hack/srcp.lua -r FILE

local srcp = Proto("srcp", "Simple Reliable Communication Protocol")
srcp.prefs.check_crc = Pref.bool("Verify the CRC-32C", true, "Turn this off to load a large capture faster")

local VERSION, HEADER, CRC, TAG = 0xC1, 16, 4, 16
local VIA_KERNEL, KEYED, TYPE_MASK = 0x80, 0x40, 0x3F
local DATA, PROBE, ECHO, CLOSE, OPEN, ACCEPT, RETRY, REFUSE, RESET, OFFER = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9
local TLS_HANDSHAKE, RENEWAL, PROOF = 10, 11, 12
local PIECE_FIXED, PROOF_SIZE, MAX_PROOFS, TLS_BIT, CHALLENGE = 13, 16, 16, 0x80, 0x40
local DATA_FIXED, RANGE, MAX_RANGES, HANDSHAKE, MAX_REASON = 25, 8, 48, 48, 255
local ACK_NOW, MORE, STALLED, YIELD, MANY_SESSIONS, SHARED_MEMORY = 0x01, 0x02, 0x04, 0x08, 0x10, 0x20
local BAD, GOOD, UNVERIFIED = 0, 1, 2
local WRAP = 4294967296

-- Fields ---------------------------------------------------------------------

local types = {
	[0] = "Data", "Probe", "Echo", "Close", "Open", "Accept", "Retry", "Refuse", "Reset", "Offer", "Handshake", "Renewal", "Proof",
}
local questions = { [0] = "Lane", "Size" }
local statuses = { [0] = "Done", "Reply", "Aborted", "TooLarge", "Violation", "Untrusted" }
local kinds = { [0] = "Messages", "Stream", [TLS_BIT] = "Messages with TLS", [TLS_BIT + 1] = "Stream with TLS" }
local refusals = {
	[0] = "No opening waits", "Not listening", "Too many peers", "The other kind is wanted",
	"Path unavailable", "A key is needed", "No key is wanted", "Wrong key", "TLS is needed", "No TLS is wanted",
}
local crc_statuses = { [BAD] = "Bad", [GOOD] = "Good", [UNVERIFIED] = "Unverified" }

local f = {
	version = ProtoField.uint8("srcp.version", "Version", base.DEC, nil, 0x0F),
	via_kernel = ProtoField.bool("srcp.via_kernel", "Via kernel", 8, nil, VIA_KERNEL),
	keyed = ProtoField.bool("srcp.keyed", "Keyed", 8, nil, KEYED),
	type = ProtoField.uint8("srcp.type", "Type", base.DEC, types, TYPE_MASK),
	length = ProtoField.uint16("srcp.length", "Length"),
	session = ProtoField.uint64("srcp.session", "Session", base.HEX),
	number = ProtoField.uint32("srcp.number", "Number"),

	flags = ProtoField.uint8("srcp.flags", "Flags", base.HEX),
	ack_now = ProtoField.bool("srcp.flags.ack_now", "AckNow", 8, nil, ACK_NOW),
	more = ProtoField.bool("srcp.flags.more", "More", 8, nil, MORE),
	stalled = ProtoField.bool("srcp.flags.stalled", "Stalled", 8, nil, STALLED),
	yield = ProtoField.bool("srcp.flags.yield", "Yield", 8, nil, YIELD),
	many_sessions = ProtoField.bool("srcp.flags.many_sessions", "ManySessions", 8, nil, MANY_SESSIONS),
	shared_memory = ProtoField.bool("srcp.flags.shared_memory", "SharedMemory", 8, nil, SHARED_MEMORY),
	challenge = ProtoField.bool("srcp.flags.challenge", "Challenge", 8, nil, CHALLENGE),
	count = ProtoField.uint8("srcp.count", "Count of ranges"),
	marks = ProtoField.uint8("srcp.marks", "Marks"),
	delay = ProtoField.uint16("srcp.delay", "Delay in microseconds"),
	largest = ProtoField.uint32("srcp.largest", "Largest"),
	received = ProtoField.uint32("srcp.received", "Received"),
	window = ProtoField.uint32("srcp.window", "Window"),
	messages = ProtoField.uint32("srcp.messages", "Messages"),
	position = ProtoField.uint32("srcp.position", "Position"),
	range = ProtoField.none("srcp.range", "Range"),
	range_start = ProtoField.uint32("srcp.range.start", "Start, from Received"),
	range_end = ProtoField.uint32("srcp.range.end", "End, from Received"),
	payload = ProtoField.bytes("srcp.payload", "Payload"),
	payload_length = ProtoField.uint16("srcp.payload_length", "Payload length"),

	question = ProtoField.uint8("srcp.question", "Question", base.DEC, questions),
	test = ProtoField.uint8("srcp.test", "Test"),
	serial = ProtoField.uint16("srcp.serial", "Serial"),
	padding = ProtoField.bytes("srcp.padding", "Padding"),
	status = ProtoField.uint8("srcp.status", "Status", base.DEC, statuses),
	taken = ProtoField.uint32("srcp.taken", "Taken"),
	reason = ProtoField.string("srcp.reason", "Reason"),
	kind = ProtoField.uint8("srcp.kind", "Kind", base.DEC, kinds),
	max_message = ProtoField.uint32("srcp.max_message", "MaxMessage"),
	offer = ProtoField.bytes("srcp.offer", "Offer of shared memory"),
	cookie = ProtoField.bytes("srcp.cookie", "Cookie"),
	handshake = ProtoField.bytes("srcp.handshake", "Handshake"),
	acceptor = ProtoField.uint64("srcp.acceptor", "Acceptor's session", base.HEX),
	code = ProtoField.uint8("srcp.code", "Code", base.DEC, refusals),

	piece_flags = ProtoField.uint8("srcp.piece.flags", "Flags", base.HEX),
	from_client = ProtoField.bool("srcp.piece.from_client", "FromClient", 8, nil, 0x01),
	piece_repeat = ProtoField.bool("srcp.piece.repeat", "Repeat", 8, nil, 0x02),
	piece_continue = ProtoField.bool("srcp.piece.continue", "Continue", 8, nil, 0x04),
	piece_serial = ProtoField.uint32("srcp.piece.serial", "Serial"),
	piece_received = ProtoField.uint32("srcp.piece.received", "Received"),
	piece_offset = ProtoField.uint32("srcp.piece.offset", "Offset"),
	piece_bytes = ProtoField.bytes("srcp.piece.bytes", "Handshake bytes"),
	proof = ProtoField.bytes("srcp.proof", "Proof of a key"),

	encrypted = ProtoField.bytes("srcp.encrypted", "Encrypted body"),
	tag = ProtoField.bytes("srcp.tag", "AES-GCM tag"),
	mac = ProtoField.bytes("srcp.mac", "MAC"),
	crc = ProtoField.uint32("srcp.crc", "CRC-32C", base.HEX),
	crc_status = ProtoField.uint8("srcp.crc.status", "CRC-32C status", base.DEC, crc_statuses),
}
srcp.fields = f

local group, severity = expert.group, expert.severity
local notes = {
	malformed = ProtoExpert.new("srcp.malformed", "Malformed packet", group.MALFORMED, severity.ERROR),
	bad_crc = ProtoExpert.new("srcp.crc.bad", "Bad CRC-32C", group.CHECKSUM, severity.ERROR),
	truncated = ProtoExpert.new("srcp.truncated", "Cut short in the capture", group.UNDECODED, severity.NOTE),
	retransmission = ProtoExpert.new("srcp.analysis.retransmission", "Retransmission", group.SEQUENCE, severity.NOTE),
	duplicate = ProtoExpert.new("srcp.analysis.duplicate", "Duplicate", group.SEQUENCE, severity.NOTE),
	late = ProtoExpert.new("srcp.analysis.late", "Out of order", group.SEQUENCE, severity.NOTE),
	gap = ProtoExpert.new("srcp.analysis.gap", "Earlier bytes not seen", group.SEQUENCE, severity.WARN),
	hole = ProtoExpert.new("srcp.analysis.hole", "The receiver reports a hole", group.SEQUENCE, severity.NOTE),
}
srcp.experts = notes

-- CRC-32C --------------------------------------------------------------------

-- Wireshark's library stands in for operators that Lua 5.2 lacks.
local band, bxor, rshift = bit.band, bit.bxor, bit.rshift

local crc_table = {}
for byte = 0, 255 do
	local sum = byte
	for _ = 1, 8 do
		sum = bxor(rshift(sum, 1), band(sum, 1) * 0x82F63B78)
	end
	crc_table[byte] = sum
end

local function crc32c(text)
	local sum, byte = -1, string.byte
	for i = 1, #text do
		sum = bxor(rshift(sum, 8), crc_table[band(bxor(sum, byte(text, i)), 0xFF)])
	end
	return bxor(sum, -1) % WRAP
end

-- Reading a packet -----------------------------------------------------------

-- A Packet is read field by field, from `at` up to `body_end`. Reading never
-- raises an error: a field that the capture has cut off is nil.
local Packet = {}
Packet.__index = Packet

-- parse_header returns the packet at start, or nil and what is wrong. It needs
-- four captured bytes.
local function parse_header(tvb, start)
	local bits, length = tvb(start + 1, 1):uint(), tvb(start + 2, 2):uint()
	local p = { tvb = tvb, start = start, at = start, length = length, words = {} }
	p.type, p.keyed = band(bits, TYPE_MASK), band(bits, KEYED) ~= 0
	p.body_end = start + length - (p.keyed and TAG or CRC)
	if tvb(start, 1):uint() ~= VERSION then
		return nil, "unknown version"
	elseif not types[p.type] then
		return nil, "unknown type"
	elseif p.body_end < start + HEADER then
		return nil, "Length is below header and trailer"
	end
	return setmetatable(p, Packet)
end

function Packet:left() return self.body_end - self.at end

function Packet:take(size)
	self.at = self.at + size
	if size > 0 and self.at <= self.tvb:len() then
		return self.tvb(self.at - size, size)
	end
end

function Packet:add(field, size)
	local range = self:take(size)
	return range, range and self.tree:add(field, range)
end

-- say adds to the packet's summary, unless the value was cut off.
function Packet:say(format, value)
	if value then
		table.insert(self.words, format:format(value))
	end
end

-- uint adds an integer. With a format, it goes in the summary too, by any name it has.
function Packet:uint(field, size, format, names)
	local range = self:add(field, size)
	local value = range and range:uint()
	if format then
		self:say(format, names and names[value] or value)
	end
	return value
end

function Packet:note(note, text)
	self.tree:add_proto_expert_info(notes[note])
	self:say("[%s]", text)
end

-- require marks the packet as malformed unless the condition holds.
function Packet:require(condition, problem)
	if not condition and not self.damaged then
		self.damaged = true
		self.tree:add_proto_expert_info(notes.malformed, "Malformed packet: " .. problem)
		self:say("[Malformed: %s]", problem)
	end
	return condition
end

function Packet:needs(size) return self:require(self:left() >= size, "the body is too short") end

function Packet:needs_exactly(size) return self:require(self:left() == size, "the body has the wrong size") end

-- Retransmissions and gaps ---------------------------------------------------

-- flows has each direction's progress, during the first pass. findings keeps the
-- results by frame and offset, for later passes in any order.
local flows, findings = {}, {}

function srcp.init() flows, findings = {}, {} end

local function expand(low, near) return near + (low - near + WRAP / 2) % WRAP - WRAP / 2 end

-- judge returns a note's name and text, or nothing. Numbers are never reused, so
-- old bytes under a newer number were sent again, wherever the capture was made.
local function judge(key, number, position, size)
	local flow = flows[key] or { reach = position, reached_by = number, seen = {} }
	flows[key] = flow
	number, position = expand(number, flow.reached_by), expand(position, flow.reach)
	if flow.seen[number] then
		return "duplicate", "Duplicate"
	end
	flow.seen[number] = true
	local reach, newer = flow.reach, number > flow.reached_by
	if position + size > reach then
		flow.reach, flow.reached_by = position + size, number
	end
	if position > reach then
		return "gap", ("Gap of %.0f bytes"):format(position - reach)
	elseif position < reach and size > 0 and newer then
		return "retransmission", "Retransmission"
	elseif position < reach and size > 0 then
		return "late", "Out of order"
	end
end

local function analyse(p, pinfo, position, size)
	local place = pinfo.number .. "+" .. p.start
	if not pinfo.visited then
		local key = table.concat({ tostring(pinfo.src), pinfo.src_port, tostring(pinfo.dst), pinfo.dst_port, p.session }, " ")
		local note, text = judge(key, p.number, position, size)
		findings[place] = note and { note, text }
	end
	if findings[place] then
		p:note(findings[place][1], findings[place][2])
	end
end

-- Bodies ---------------------------------------------------------------------

local data_flags = {
	{ f.ack_now, ACK_NOW, "AckNow" }, { f.more, MORE, "More" },
	{ f.stalled, STALLED, "Stalled" }, { f.yield, YIELD, "Yield" }, { f.many_sessions, MANY_SESSIONS, "ManySessions" },
	{ f.shared_memory, SHARED_MEMORY, "SharedMemory" }, { f.challenge, CHALLENGE, "Challenge" },
}
local piece_flags = { { f.from_client, 0x01, "FromClient" }, { f.piece_repeat, 0x02, "Repeat" }, { f.piece_continue, 0x04, "Continue" } }

local function add_flags(p, field, flags)
	local range, item = p:add(field, 1)
	for _, flag in ipairs(range and flags or {}) do
		item:add(flag[1], range)
		p:say("%s", band(range:uint(), flag[2]) ~= 0 and flag[3])
	end
end

local function add_ranges(p, count, received)
	local previous = 0
	for _ = 1, count do
		local range, item = p:add(f.range, RANGE)
		if range then
			local first, last = range(0, 4):uint(), range(4, 4):uint()
			item:add(f.range_start, range(0, 4))
			item:add(f.range_end, range(4, 4))
			if p:require(previous < first and first < last, "the ranges are empty, touch or descend") then
				local function at(offset) return (received + offset) % WRAP end
				item:append_text((": holds %.0f up to %.0f"):format(at(first), at(last)))
				item:add_proto_expert_info(notes.hole, ("Hole from %.0f up to %.0f"):format(at(previous), at(first)))
			end
			previous = last
		end
	end
	p:say("Holes=%s", count > 0 and count)
end

local bodies = {}

bodies[DATA] = function(p, pinfo)
	if not p:needs(DATA_FIXED) then return end
	add_flags(p, f.flags, data_flags)
	local count = p:uint(f.count, 1)
	p:uint(f.marks, 1)
	p:uint(f.delay, 2)
	p:uint(f.largest, 4)
	local received = p:uint(f.received, 4, "Received=%s")
	p:uint(f.window, 4, "Window=%s")
	p:uint(f.messages, 4)
	local position = p:uint(f.position, 4, "Position=%s")
	if not (position and p:require(count <= MAX_RANGES, "too many ranges") and p:needs(count * RANGE)) then return end
	add_ranges(p, count, received)
	local size = p:left()
	p.tree:add(f.payload_length, size):set_generated()
	p:say("Payload=%s", size)
	p:add(f.payload, math.min(size, p.tvb:len() - p.at))
	-- A packet that ICMP quotes was not sent a second time.
	if not p.damaged and not pinfo.in_error_pkt then
		analyse(p, pinfo, position, size)
	end
end

bodies[PROBE] = function(p)
	if not p:needs(4) then return end
	local question = p:uint(f.question, 1, "%s", questions)
	local test = p:uint(f.test, 1, "Test=%s")
	p:uint(f.serial, 2, "Serial=%s")
	p:require(not test or questions[question] and test <= 1, "unknown Question or Test")
	p:add(f.padding, p:left())
end

bodies[ECHO] = bodies[PROBE]

bodies[CLOSE] = function(p)
	if not p:needs(5) then return end
	p:uint(f.status, 1, "%s", statuses)
	p:uint(f.taken, 4, "Taken=%s")
	p:require(p:left() <= MAX_REASON, "the Reason is too long")
	local reason = p:take(p:left())
	if reason then
		p.tree:add_packet_field(f.reason, reason, ENC_UTF_8)
	end
end

local function add_handshake(p)
	if p.keyed and p:needs_exactly(HANDSHAKE) then
		p:add(f.handshake, HANDSHAKE)
	end
end

bodies[OPEN] = function(p)
	if not p:needs(21) then return end
	p:uint(f.kind, 1, "%s", kinds)
	p:uint(f.max_message, 4, "MaxMessage=%s")
	p:add(f.cookie, 16)
	add_handshake(p)
end

bodies[ACCEPT] = function(p)
	if not p:needs(12) then return end
	p:add(f.acceptor, 8)
	p:uint(f.max_message, 4, "MaxMessage=%s")
	add_handshake(p)
end

bodies[RETRY] = function(p)
	if p:needs_exactly(16) then p:add(f.cookie, 16) end
end

bodies[REFUSE] = function(p)
	if p:needs_exactly(1) then p:uint(f.code, 1, "(%s)", refusals) end
end

bodies[RESET] = function() end

bodies[OFFER] = function(p) p:add(f.offer, p:left()) end

bodies[TLS_HANDSHAKE] = function(p)
	if not p:needs(PIECE_FIXED) then return end
	add_flags(p, f.piece_flags, piece_flags)
	p:uint(f.piece_serial, 4)
	p:uint(f.piece_received, 4, "Received=%s")
	p:uint(f.piece_offset, 4, "Offset=%s")
	p:say("Bytes=%s", p:left())
	p:add(f.piece_bytes, p:left())
end

bodies[RENEWAL] = bodies[TLS_HANDSHAKE]

bodies[PROOF] = function(p)
	if not p:require(p:left() % PROOF_SIZE == 0 and p:left() <= MAX_PROOFS * PROOF_SIZE, "the body has the wrong size") then return end
	while p:left() > 0 do p:add(f.proof, PROOF_SIZE) end
end

-- Packets and datagrams ------------------------------------------------------

local function in_session(p) return p.type <= CLOSE or p.type >= OFFER and p.type ~= TLS_HANDSHAKE end

local function add_header(p)
	p:add(f.version, 1)
	local bits = p:add(f.via_kernel, 1)
	p.tree:add(f.keyed, bits)
	p.tree:add(f.type, bits)
	p:say("%s", types[p.type])
	p:add(f.length, 2)
	local session = p:add(f.session, 8)
	p.session = session and session:bytes():tohex()
	p.number = p:uint(f.number, 4, in_session(p) and "#%s")
	p:say("%s", p.keyed and "Keyed")
end

local function check_crc(p)
	if p.keyed or not srcp.prefs.check_crc or p.body_end + CRC > p.tvb:len() then
		return UNVERIFIED
	end
	return crc32c(p.tvb:raw(p.start, p.body_end - p.start)) == p.tvb(p.body_end, CRC):uint() and GOOD or BAD
end

local function add_trailer(p, crc_status)
	p.at = p.body_end
	if p.keyed then
		p:add(in_session(p) and f.tag or f.mac, TAG)
		return
	end
	p:add(f.crc, CRC)
	p.tree:add(f.crc_status, crc_status):set_generated()
	if crc_status == BAD then
		p:note("bad_crc", "Bad CRC")
	end
end

-- add_packet returns the packet's summary.
local function add_packet(p, pinfo, root)
	local captured = math.min(p.length, p.tvb:len() - p.start)
	p.tree = root:add(srcp, p.tvb(p.start, captured))
	local crc_status = check_crc(p)
	p.damaged = crc_status == BAD
	add_header(p)
	if p.keyed and in_session(p) then
		p:add(f.encrypted, p:left())
	else
		bodies[p.type](p, pinfo)
	end
	add_trailer(p, crc_status)
	if captured < p.length then
		p:note("truncated", "Truncated")
	end
	local summary = table.concat(p.words, " ")
	p.tree:append_text(", " .. summary)
	return summary
end

-- next_packet returns the packet at start, or nil, a note's name and its text.
local function next_packet(tvb, pinfo, start)
	-- ICMP quotes only the beginning of a datagram.
	local room = pinfo.in_error_pkt and math.huge or tvb:reported_len() - start
	if room < HEADER + CRC then
		return nil, "malformed", "Malformed: too short for a packet"
	elseif tvb:len() - start < 4 then
		return nil, "truncated", "Truncated"
	end
	local p, problem = parse_header(tvb, start)
	if p and p.length <= room then
		return p
	end
	return nil, "malformed", "Malformed: " .. (problem or "Length is beyond the datagram")
end

-- A datagram holds several packets where a segmentation batch was captured uncut.
function srcp.dissector(tvb, pinfo, root)
	local start, summaries = 0, {}
	repeat
		local p, note, text = next_packet(tvb, pinfo, start)
		if not p then
			local rest = start < tvb:len() and root:add(srcp, tvb(start)) or root:add(srcp)
			rest:add_proto_expert_info(notes[note], text)
			table.insert(summaries, "[" .. text .. "]")
			break
		end
		table.insert(summaries, add_packet(p, pinfo, root))
		start = start + p.length
	until start >= tvb:reported_len() or start > tvb:len()
	pinfo.cols.protocol = "SRCP"
	pinfo.cols.info = (#summaries > 1 and "Batch: " or "") .. table.concat(summaries, "; ")
	return tvb:len()
end

-- The first packet must end where the datagram does, or where another begins. If
-- the capture stops short of that, its header has to do.
local function recognise(tvb, pinfo, root)
	local p = next_packet(tvb, pinfo, 0)
	if not p or p.length < tvb:len() and tvb(p.length, 1):uint() ~= VERSION then
		return false
	end
	-- From now on, damaged packets between these ports are shown too.
	pinfo.conversation = srcp
	srcp.dissector(tvb, pinfo, root)
	return true
end

srcp:register_heuristic("udp", recognise)
DissectorTable.get("udp.port"):add_for_decode_as(srcp)
-- Otherwise a port's usual protocol has the first claim, as DNS has on 53.
set_preference("udp.try_heuristic_first", true)
