//go:build linux

package main

func acksSuite(*run) {}
