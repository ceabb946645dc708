//go:build ignore
// +build ignore

// Collects, by force and by allocating, while goroutines grow their stacks and the world is also
// stopped for other reasons. Run it with GOGC=off, so that nothing is collected before it is ready.
//
// After the line "busy" it works until stdin closes; after any other, for a fixed number of rounds.
package main

import (
	"bufio"
	"fmt"
	"io"
	"io/ioutil"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"syscall"
	"unsafe"
)

const (
	rounds     = 20
	goroutines = 4
	depth      = 2000
	slowCycles = 10
)

var (
	kept    [][]byte
	garbage []byte
)

// descend returns 1 + ... + n. Its frames point into their callers', so a stack that was moved
// wrongly gives a wrong sum. At the bottom, the collector starts on whatever stack is left.
func descend(n int, above *int, collects bool) int {
	var frame [16]int
	frame[n%len(frame)] = *above + n
	if n > 0 {
		return descend(n-1, &frame[n%len(frame)], collects)
	}
	if collects {
		runtime.GC()
	}
	return frame[0]
}

func growStacks(round int) {
	var group sync.WaitGroup
	for i := 0; i < goroutines; i++ {
		group.Add(1)
		go func(n int, collects bool) {
			defer group.Done()
			zero := 0
			if sum := descend(n, &zero, collects); sum != n*(n+1)/2 {
				panic(fmt.Sprint("a wrong sum at depth ", n, ": ", sum))
			}
		}((round+i*depth/goroutines)%depth, i == 0)
	}
	group.Wait()
}

func allocate(round int) {
	kept = append(kept[:round%8], make([]byte, 1<<20))
	for i := 0; i < 256; i++ {
		garbage = make([]byte, 64<<10)
	}
}

func stopWithoutCollecting() (stats runtime.MemStats) {
	runtime.Stack(make([]byte, 1024), true)
	runtime.ReadMemStats(&stats)
	return stats
}

// A cycle that looks for leaked goroutines is sure to retry. Few builds have that profile.
func retryMarkTermination() {
	if profile := pprof.Lookup("goroutineleak"); profile != nil {
		profile.WriteTo(ioutil.Discard, 1)
	}
}

// holdUp keeps its thread from stopping for a while: it sleeps with all signals blocked, in a system
// call of which the scheduler does not know.
func holdUp() {
	timeout, blocked := syscall.NsecToTimespec(1.5e6), ^uint64(0)
	syscall.RawSyscall6(syscall.SYS_PPOLL, 0, 0, uintptr(unsafe.Pointer(&timeout)),
		uintptr(unsafe.Pointer(&blocked)), unsafe.Sizeof(blocked), 0)
}

// collectSlowly makes a few pauses long. The others take microseconds, so the longest of them are
// those that an interrupt has hit, maybe between Go's clock and a probe.
func collectSlowly() {
	done := make(chan bool)
	go func() {
		for i := 0; i < slowCycles; i++ {
			runtime.GC()
		}
		close(done)
	}()
	for {
		select {
		case <-done:
			return
		default:
			holdUp()
		}
	}
}

func main() {
	input := bufio.NewReader(os.Stdin)
	fmt.Println("ready")
	line, _ := input.ReadString('\n')

	var busy int32
	if line == "busy\n" {
		busy = 1
		go func() {
			io.Copy(ioutil.Discard, input)
			atomic.StoreInt32(&busy, 0)
		}()
	}
	debug.SetGCPercent(100)
	for round := 0; round < rounds || atomic.LoadInt32(&busy) != 0; round++ {
		growStacks(round)
		allocate(round)
		stopWithoutCollecting()
		retryMarkTermination()
	}
	collectSlowly()

	// No cycle may be cut short by the exit, and the last stop waits until the log is written.
	debug.SetGCPercent(-1)
	runtime.GC()
	fmt.Println("cycles", stopWithoutCollecting().NumGC, "pauses", countPauses())
}
