// Keeps a cache of 61 MiB, and makes garbage at a steady pace.
package main

import (
	"crypto/md5"
	"fmt"
	"runtime"
	"time"
)

type entry struct {
	next  *entry
	value [7]int64
}

var message []byte

func main() {
	var cache *entry
	for range 1_000_000 {
		cache = &entry{next: cache}
	}
	// The next goal then follows from the whole cache.
	runtime.GC()
	fmt.Println("ready")
	for range time.Tick(5 * time.Millisecond) {
		for range 18 {
			message = make([]byte, 4096)
			for range 18 {
				md5.Sum(message)
			}
		}
		runtime.KeepAlive(cache)
	}
}
