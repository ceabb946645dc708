//go:build ignore
// +build ignore

// What collect.go and stops.go use of Go 1.16 and later. Older releases get before_1_16.go.
package main

import (
	"fmt"
	"runtime/metrics"
	"syscall"
)

func countPauses() (total uint64) {
	samples := []metrics.Sample{{Name: "/gc/pauses:seconds"}}
	metrics.Read(samples)
	for _, count := range samples[0].Value.Float64Histogram().Counts {
		total += count
	}
	return total
}

// printOtherStops prints the bounds of each stop's bucket. Go has this histogram from 1.22.
func printOtherStops() {
	samples := []metrics.Sample{{Name: "/sched/pauses/total/other:seconds"}}
	metrics.Read(samples)
	if samples[0].Value.Kind() == metrics.KindBad {
		return
	}
	histogram := samples[0].Value.Float64Histogram()
	for i, count := range histogram.Counts {
		for ; count > 0; count-- {
			fmt.Printf("bucket %.0f %.0f\n", histogram.Buckets[i]*1e9, histogram.Buckets[i+1]*1e9)
		}
	}
}

func callOnAllThreads() { syscall.AllThreadsSyscall(syscall.SYS_GETPID, 0, 0, 0) }
