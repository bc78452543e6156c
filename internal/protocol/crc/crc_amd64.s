//go:build !purego

#include "textflag.h"

// A turn takes two blocks, each with a folded sum of its own in vector register 0 or 1.
// Register 2 holds the factors, and 3 to 6 are scratch. SI is the source, DI the
// destination, CX the bytes left, and AX the checksum that comes before SI.

#define PAST(bytes) ·folds+bytes(SB)

#define SUM32(at, sum) \
	CRC32Q (at+0)(SI), sum;  \
	CRC32Q (at+8)(SI), sum;  \
	CRC32Q (at+16)(SI), sum; \
	CRC32Q (at+24)(SI), sum

// FOLD moves sum forward by the distance that factors stand for, and adds next.
#define FOLD(sum, next, factors, scratch) \
	VPCLMULQDQ $0x00, factors, sum, scratch; \
	VPCLMULQDQ $0x11, factors, sum, sum;     \
	VPXOR      next, scratch, scratch;       \
	VPXOR      scratch, sum, sum

#define WIDE_BLOCK(at, folded) \
	SUM32(at, AX);             \
	VMOVD AX, X3;              \
	XORL  AX, AX;              \
	VPXOR (at+32)(SI), Y3, Y3; \
	FOLD(folded, Y3, Y2, Y4)

#define NARROW_BLOCK(at, folded) \
	SUM32(at, AX);              \
	CRC32Q (at+32)(SI), AX;     \
	CRC32Q (at+40)(SI), AX;     \
	VMOVD  AX, X3;              \
	XORL   AX, AX;              \
	VPXOR  (at+48)(SI), X3, X3; \
	FOLD(folded, X3, X2, X4)

#define WIDE_TURN WIDE_BLOCK(0, Y0); WIDE_BLOCK(64, Y1)
#define NARROW_TURN NARROW_BLOCK(0, X0); NARROW_BLOCK(64, X1)

// The joins leave what the two sums come to in X0.
#define WIDE_JOIN \
	VBROADCASTF128 PAST(64), Y2; \
	FOLD(Y0, Y1, Y2, Y4);        \
	VEXTRACTF128   $1, Y0, X1;   \
	FOLD(X0, X1, PAST(16), X4)

#define NARROW_JOIN FOLD(X0, X1, PAST(64), X4)

// What a function that copies adds to a turn, a word and a byte.
#define COPY_TURN \
	VMOVDQU (SI), Y3;   \
	VMOVDQU 32(SI), Y4; \
	VMOVDQU 64(SI), Y5; \
	VMOVDQU 96(SI), Y6; \
	VMOVDQU Y3, (DI);   \
	VMOVDQU Y4, 32(DI); \
	VMOVDQU Y5, 64(DI); \
	VMOVDQU Y6, 96(DI); \
	ADDQ    $128, DI

#define COPY_WORD MOVQ R8, (DI); ADDQ $8, DI
#define COPY_BYTE MOVB R8, (DI); INCQ DI

// CHECKSUM fetches the input's length ahead, which in a batch is the next packet.
#define CHECKSUM(turn, join, eachTurn, eachWord, eachByte) \
	NOTL AX;                      \
	CMPQ CX, $128;                \
	JB   words;                   \
	MOVQ CX, DX;                  \
	VPXOR X0, X0, X0;             \
	VPXOR X1, X1, X1;             \
	VBROADCASTF128 PAST(128), Y2; \
turns:                            \
	PREFETCHT0 (SI)(DX*1);        \
	PREFETCHT0 64(SI)(DX*1);      \
	turn;                         \
	eachTurn;                     \
	ADDQ $128, SI;                \
	SUBQ $128, CX;                \
	CMPQ CX, $128;                \
	JAE  turns;                   \
	join;                         \
	VMOVQ   X0, R8;               \
	VPEXTRQ $1, X0, R9;           \
	CRC32Q  R8, AX;               \
	CRC32Q  R9, AX;               \
	VZEROUPPER;                   \
words:                            \
	CMPQ   CX, $8;                \
	JB     bytes;                 \
	MOVQ   (SI), R8;              \
	CRC32Q R8, AX;                \
	eachWord;                     \
	ADDQ   $8, SI;                \
	SUBQ   $8, CX;                \
	JMP    words;                 \
bytes:                            \
	TESTQ   CX, CX;               \
	JZ      done;                 \
	MOVBLZX (SI), R8;             \
	CRC32B  R8, AX;               \
	eachByte;                     \
	INCQ    SI;                   \
	DECQ    CX;                   \
	JMP     bytes;                \
done:                             \
	NOTL AX

// FILL takes the packets' length in R10, the size of each in R11, and of its head in R12.
#define FILL(turn, join) \
	ADDQ DI, R10;                                          \
	SUBQ R12, R11;                                         \
packet:                                                    \
	MOVL $-1, AX;                                          \
	MOVQ R12, CX;                                          \
headWords:                                                 \
	CMPQ   CX, $8;                                         \
	JB     headBytes;                                      \
	CRC32Q (DI), AX;                                       \
	ADDQ   $8, DI;                                         \
	SUBQ   $8, CX;                                         \
	JMP    headWords;                                      \
headBytes:                                                 \
	TESTQ  CX, CX;                                         \
	JZ     payload;                                        \
	CRC32B (DI), AX;                                       \
	INCQ   DI;                                             \
	DECQ   CX;                                             \
	JMP    headBytes;                                      \
payload:                                                   \
	NOTL AX;                                               \
	LEAQ -4(R11), CX;                                      \
	CHECKSUM(turn, join, COPY_TURN, COPY_WORD, COPY_BYTE); \
	BSWAPL AX;                                             \
	MOVL   AX, (DI);                                       \
	ADDQ   $4, DI;                                         \
	CMPQ   DI, R10;                                        \
	JB     packet

// func sumWide(sum uint32, b []byte) uint32
TEXT ·sumWide(SB), NOSPLIT, $0-36
	MOVL sum+0(FP), AX
	MOVQ b_base+8(FP), SI
	MOVQ b_len+16(FP), CX
	CHECKSUM(WIDE_TURN, WIDE_JOIN, NOP, NOP, NOP)
	MOVL AX, ret+32(FP)
	RET

// func sumNarrow(sum uint32, b []byte) uint32
TEXT ·sumNarrow(SB), NOSPLIT, $0-36
	MOVL sum+0(FP), AX
	MOVQ b_base+8(FP), SI
	MOVQ b_len+16(FP), CX
	CHECKSUM(NARROW_TURN, NARROW_JOIN, NOP, NOP, NOP)
	MOVL AX, ret+32(FP)
	RET

// func copyWide(sum uint32, dst, src []byte) uint32
TEXT ·copyWide(SB), NOSPLIT, $0-60
	MOVL sum+0(FP), AX
	MOVQ dst_base+8(FP), DI
	MOVQ src_base+32(FP), SI
	MOVQ src_len+40(FP), CX
	CHECKSUM(WIDE_TURN, WIDE_JOIN, COPY_TURN, COPY_WORD, COPY_BYTE)
	MOVL AX, ret+56(FP)
	RET

// func copyNarrow(sum uint32, dst, src []byte) uint32
TEXT ·copyNarrow(SB), NOSPLIT, $0-60
	MOVL sum+0(FP), AX
	MOVQ dst_base+8(FP), DI
	MOVQ src_base+32(FP), SI
	MOVQ src_len+40(FP), CX
	CHECKSUM(NARROW_TURN, NARROW_JOIN, COPY_TURN, COPY_WORD, COPY_BYTE)
	MOVL AX, ret+56(FP)
	RET

// Here SI is the destination, since that is what is summed, and DI the source.
#define SNAPSHOT_TURN \
	VMOVDQU (DI), Y3;   \
	VMOVDQU 32(DI), Y4; \
	VMOVDQU 64(DI), Y5; \
	VMOVDQU 96(DI), Y6; \
	VMOVDQU Y3, (SI);   \
	VMOVDQU Y4, 32(SI); \
	VMOVDQU Y5, 64(SI); \
	VMOVDQU Y6, 96(SI); \
	ADDQ    $128, DI;   \
	WIDE_TURN

// func snapshotWide(sum uint32, dst, src []byte) uint32
TEXT ·snapshotWide(SB), NOSPLIT, $0-60
	MOVL sum+0(FP), AX
	MOVQ dst_base+8(FP), SI
	MOVQ src_base+32(FP), DI
	MOVQ src_len+40(FP), CX
	CHECKSUM(SNAPSHOT_TURN, WIDE_JOIN, NOP, NOP, NOP)
	MOVL AX, ret+56(FP)
	RET

// func fillWide(packets []byte, size, head int, src []byte)
TEXT ·fillWide(SB), NOSPLIT, $0-64
	MOVQ packets_base+0(FP), DI
	MOVQ packets_len+8(FP), R10
	MOVQ size+24(FP), R11
	MOVQ head+32(FP), R12
	MOVQ src_base+40(FP), SI
	FILL(WIDE_TURN, WIDE_JOIN)
	RET

// func fillNarrow(packets []byte, size, head int, src []byte)
TEXT ·fillNarrow(SB), NOSPLIT, $0-64
	MOVQ packets_base+0(FP), DI
	MOVQ packets_len+8(FP), R10
	MOVQ size+24(FP), R11
	MOVQ head+32(FP), R12
	MOVQ src_base+40(FP), SI
	FILL(NARROW_TURN, NARROW_JOIN)
	RET

// func hasVPCLMULQDQ() bool
TEXT ·hasVPCLMULQDQ(SB), NOSPLIT, $0-1
	MOVL  $7, AX
	XORL  CX, CX
	CPUID
	BTL   $10, CX
	SETCS ret+0(FP)
	RET
