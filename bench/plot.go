//go:build linux

package main

func writePlots(string, *results) error { return nil }
