//go:build !purego

#include "textflag.h"

// Both functions keep the source in SI, the bytes left in CX, a stream's length in
// DX, and the three checksums in AX, R8 and R9.

// SPLIT sets DX, and jumps to tail if the input is too short to repay a JOIN.
// Multiplying by 43691/2^21 divides any length up to maxLength by 48.
#define SPLIT \
	CMPQ   CX, $144;      \
	JB     tail;          \
	IMUL3Q $43691, CX, BX; \
	SHRQ   $21, BX;       \
	MOVQ   BX, DX;        \
	SHLQ   $4, DX;        \
	LEAQ   (SI)(DX*1), R10; \
	XORL   R8, R8;        \
	XORL   R9, R9

#define SUM_STEP \
	CRC32Q (SI), AX;        \
	CRC32Q (SI)(DX*1), R8;  \
	CRC32Q (SI)(DX*2), R9;  \
	CRC32Q 8(SI), AX;       \
	CRC32Q 8(SI)(DX*1), R8; \
	CRC32Q 8(SI)(DX*2), R9; \
	ADDQ   $16, SI

// JOIN moves the first two checksums to the end of the third stream, and adds them
// to it. BX is the steps in a stream.
#define JOIN \
	LEAQ      ·shifts(SB), R10;  \
	MOVL      (R10)(BX*8), X0;   \
	MOVL      (R10)(BX*4), X1;   \
	MOVL      AX, X2;            \
	MOVL      R8, X3;            \
	PCLMULQDQ $0, X0, X2;        \
	PCLMULQDQ $0, X1, X3;        \
	PXOR      X3, X2;            \
	MOVQ      X2, R8;            \
	XORL      AX, AX;            \
	CRC32Q    R8, AX;            \
	XORL      R9, AX;            \
	LEAQ      (SI)(DX*2), SI;    \
	LEAQ      (DX)(DX*2), R10;   \
	SUBQ      R10, CX

// func sumStreams(sum uint32, b []byte) uint32
TEXT ·sumStreams(SB), NOSPLIT, $0-36
	MOVL sum+0(FP), AX
	MOVQ b_base+8(FP), SI
	MOVQ b_len+16(FP), CX
	NOTL AX
	LEAQ (SI)(CX*1), R11
	SPLIT

streams:
	PREFETCHT0 (R11)
	ADDQ $48, R11
	SUM_STEP
	CMPQ SI, R10
	JB   streams
	JOIN

tail:
	CMPQ   CX, $8
	JB     bytes
	CRC32Q (SI), AX
	ADDQ   $8, SI
	SUBQ   $8, CX
	JMP    tail

bytes:
	TESTQ  CX, CX
	JZ     done
	CRC32B (SI), AX
	INCQ   SI
	DECQ   CX
	JMP    bytes

done:
	NOTL AX
	MOVL AX, ret+32(FP)
	RET

// func copyStreams(sum uint32, dst, src []byte) uint32
TEXT ·copyStreams(SB), NOSPLIT, $0-60
	MOVL sum+0(FP), AX
	MOVQ dst_base+8(FP), DI
	MOVQ src_base+32(FP), SI
	MOVQ src_len+40(FP), CX
	NOTL AX
	LEAQ (SI)(CX*1), R11
	LEAQ (DI)(CX*1), R12
	SPLIT

streams:
	PREFETCHT0 (R11)
	PREFETCHT0 (R12)
	ADDQ $48, R11
	ADDQ $48, R12
	MOVOU (SI), X0
	MOVOU (SI)(DX*1), X1
	MOVOU (SI)(DX*2), X2
	SUM_STEP
	MOVOU X0, (DI)
	MOVOU X1, (DI)(DX*1)
	MOVOU X2, (DI)(DX*2)
	ADDQ  $16, DI
	CMPQ  SI, R10
	JB    streams
	JOIN
	LEAQ  (DI)(DX*2), DI

tail:
	CMPQ   CX, $8
	JB     bytes
	MOVQ   (SI), R8
	CRC32Q R8, AX
	MOVQ   R8, (DI)
	ADDQ   $8, SI
	ADDQ   $8, DI
	SUBQ   $8, CX
	JMP    tail

bytes:
	TESTQ  CX, CX
	JZ     done
	MOVB   (SI), R8
	CRC32B R8, AX
	MOVB   R8, (DI)
	INCQ   SI
	INCQ   DI
	DECQ   CX
	JMP    bytes

done:
	NOTL AX
	MOVL AX, ret+56(FP)
	RET
