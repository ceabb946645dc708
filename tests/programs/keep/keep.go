// Keeps items in a queue: see tests/src/keeper.rs. They lie in the heap, or native.
package main

import (
	"container/list"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

var garbage []byte

func item(place string) (bytes []byte, kibibytes int) {
	bytes, kibibytes = make([]byte, 896), 1
	if place == "native" {
		access, flags := syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE
		bytes, _ = syscall.Mmap(-1, 0, 4096, access, flags)
		kibibytes = 4
	}
	bytes[0] = 1
	return
}

func main() {
	rate, _ := strconv.Atoi(os.Args[2])
	first, _ := strconv.Atoi(os.Args[3])
	most, _ := strconv.Atoi(os.Args[4])
	queue, start := list.New(), time.Now()
	for made := 0; ; time.Sleep(10 * time.Millisecond) {
		for made < first+int(time.Since(start).Seconds()*float64(rate)) {
			bytes, kibibytes := item(os.Args[1])
			made += kibibytes
			if queue.PushBack(bytes); queue.Len()*kibibytes > most {
				queue.Remove(queue.Front())
			}
		}
		for i := 0; i < 300; i++ {
			garbage = make([]byte, 1024)
			garbage[0] = 1
		}
		if os.Remove("measure") == nil {
			var stats runtime.MemStats
			runtime.GC()
			runtime.ReadMemStats(&stats)
			fmt.Println("live", stats.HeapAlloc)
		}
	}
}
