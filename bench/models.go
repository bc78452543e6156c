//go:build linux

package main

func modelsSuite(*run) {}
func reply(*job) error { return nil }
func prtt(*job) error  { return nil }
