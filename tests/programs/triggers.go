// Starts cycles in each of the three ways, while goroutines hold 32 MiB of stack. Run it with
// GOGC=off, so that nothing is collected before it is ready.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"
	_ "unsafe"
)

//go:linkname forcegcperiod runtime.forcegcperiod
var forcegcperiod int64

var garbage []byte

func park(parked *sync.WaitGroup, n int) byte {
	var frame [64 << 10]byte
	frame[n] = 1
	parked.Done()
	time.Sleep(time.Hour)
	return frame[n/2]
}

func main() {
	var parked sync.WaitGroup
	for n := 0; n < 512; n++ {
		parked.Add(1)
		go park(&parked, n)
	}
	parked.Wait()
	fmt.Println("ready")
	bufio.NewScanner(os.Stdin).Scan()

	// These come first: an old Go also logs the cycle that such a call waits for as forced.
	runtime.GC()
	debug.FreeOSMemory()
	// This stop waits until that is logged. The next cycle could otherwise clear its mark as forced.
	runtime.ReadMemStats(new(runtime.MemStats))
	debug.SetGCPercent(100)
	for i := 0; i < 4000; i++ {
		garbage = make([]byte, 64<<10)
	}
	forcegcperiod = int64(200 * time.Millisecond)
	for i := 0; i < 60; i++ {
		time.Sleep(10 * time.Millisecond)
	}

	// No cycle may be cut short by the exit, and the last stop waits until the log is written.
	forcegcperiod = int64(time.Hour)
	time.Sleep(500 * time.Millisecond)
	debug.SetGCPercent(-1)
	runtime.ReadMemStats(new(runtime.MemStats))
}
