//go:build ignore
// +build ignore

// Takes the place of since_1_16.go in releases that have no runtime/metrics.
package main

func countPauses() string { return "uncounted" }

func printOtherStops() {}

func callOnAllThreads() {}
