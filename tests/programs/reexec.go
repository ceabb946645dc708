// Starts itself again from a thread other than its first, and then collects for each line of stdin.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"syscall"
)

// This keeps the first thread for main, so that the goroutine below gets another.
func init() { runtime.LockOSThread() }

func main() {
	input := bufio.NewScanner(os.Stdin)
	fmt.Println("ready")
	if len(os.Args) == 1 {
		input.Scan()
		go func() { panic(syscall.Exec(os.Args[0], []string{os.Args[0], "again"}, os.Environ())) }()
		select {}
	}
	for input.Scan() {
		runtime.GC()
	}
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	fmt.Println("cycles", stats.NumGC)
}
