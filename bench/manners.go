//go:build linux

package main

func mannersSuite(*run) {}
