//go:build linux

package main

func fileSuite(*run) {}
