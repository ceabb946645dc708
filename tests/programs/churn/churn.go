// Replaces the trees of a forest with a rest in microseconds after each, and writes a profile of
// its CPU time. It goes on until that has enough samples.
package main

import (
	"bufio"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"sync"
	"syscall"
	"time"
)

type tree struct{ left, right *tree }

func grow(depth int) *tree {
	if depth == 0 {
		return nil
	}
	return &tree{grow(depth - 1), grow(depth - 1)}
}

func cpuSeconds() int64 {
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		os.Exit(1)
	}
	return (usage.Utime.Nano() + usage.Stime.Nano()) / 1e9
}

func main() {
	rest, _ := time.ParseDuration(os.Args[2] + "us")
	forests := make([][100]*tree, 4)
	fmt.Println("ready")
	input := bufio.NewScanner(os.Stdin)
	input.Scan()

	profile, _ := os.Create(os.Args[1])
	runtime.SetCPUProfileRate(250)
	if pprof.StartCPUProfile(profile) != nil {
		os.Exit(1)
	}
	var all sync.WaitGroup
	for i := range forests {
		all.Add(1)
		go func(forest *[100]*tree) {
			defer all.Done()
			for n := 0; n%100 > 0 || cpuSeconds() < 4; n++ {
				forest[n%len(forest)] = grow(10)
				time.Sleep(rest)
			}
		}(&forests[i])
	}
	all.Wait()
	pprof.StopCPUProfile()
	fmt.Println("done")
	input.Scan()
}
