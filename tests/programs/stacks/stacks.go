// Collects from many kinds of frame, and logs its own stack at each collection that it asks for.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sort"
)

var kept []byte

func log() {
	line := "explicit"
	addresses := make([]uintptr, 200)
	frames := runtime.CallersFrames(addresses[:runtime.Callers(2, addresses)])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		line += fmt.Sprintf("\t%s|%s|%d", frame.Function, frame.File, frame.Line)
	}
	fmt.Fprintln(os.Stderr, line)
}

// The compiler inlines these two.
func inner(action func()) { action() }

func outer(action func()) { inner(action) }

//go:noinline
func collect() {
	for _, action := range []func(){runtime.GC, log} {
		outer(action)
	}
}

type value struct{ a, b int }

//go:noinline
func (value) method() { collect() }

// A call through this goes through a wrapper, which backtraces leave out.
var wrapped interface{ method() } = &value{}

func recurse(depth int) {
	if depth > 0 {
		recurse(depth - 1)
	} else {
		collect()
	}
}

func signal(done chan bool) {
	collect()
	done <- true
}

func allocate() {
	debug.SetGCPercent(100)
	runtime.ReadMemStats(new(runtime.MemStats))
	_, file, line, _ := runtime.Caller(0)
	for i := 0; i < 1000; i++ {
		kept = make([]byte, 1<<16)
	}
	debug.SetGCPercent(-1)
	fmt.Fprintf(os.Stderr, "allocates\tmain.allocate|%s|%d\n", file, line+2)
}

func main() {
	debug.SetGCPercent(-1)
	fmt.Println("ready")
	bufio.NewReader(os.Stdin).ReadString('\n')
	collect()
	wrapped.method()
	sort.Slice([]int{2, 1}, func(i, j int) bool {
		defer collect()
		return false
	})
	recurse(100)
	done := make(chan bool)
	go signal(done)
	<-done
	allocate()
	collect()
}
