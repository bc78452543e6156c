//go:build !amd64 || purego

package crc

func update(sum uint32, b []byte) uint32 { return portableUpdate(sum, b) }

func copyUpdate(sum uint32, dst, src []byte) uint32 { return portableCopy(sum, dst, src) }

func snapshot(sum uint32, dst, src []byte) uint32 { return portableCopy(sum, dst, src) }

func fill(packets []byte, size, head int, src []byte) { portableFill(packets, size, head, src) }
