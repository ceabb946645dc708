//go:build ignore
// +build ignore

// Built with collect.go, this has the C linker link it, which puts C code before Go's.
package main

// static int answer(void) { return 42; }
import "C"

func init() {
	if C.answer() != 42 {
		panic("a wrong answer from C")
	}
}
