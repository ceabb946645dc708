//go:build ignore
// +build ignore

// Stops the world as each line of stdin says. This file is built with collect.go, so that the tests
// share one executable, and it takes over if there is an argument. Run it with GOGC=off.
package main

import (
	"bufio"
	"fmt"
	"io/ioutil"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/trace"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

type node struct {
	next    *node
	padding [7]*node
}

var lists [16]*node

// churn replaces live objects that are full of pointers, faster than the workers can mark them.
func churn() {
	for i := range lists {
		lists[i] = nil
		for n := 0; n < 4096; n++ {
			lists[i] = &node{next: lists[i]}
		}
	}
}

func readMemStats() { runtime.ReadMemStats(new(runtime.MemStats)) }

// stopTrace leaves the goroutine of init, which is locked to its thread. Before Go 1.19, trace.Stop
// can wait for ever on such a one.
func stopTrace() {
	done := make(chan bool)
	go func() {
		trace.Stop()
		close(done)
	}()
	<-done
}

// timed prints how long a call takes, which bounds the stops in it.
func timed(name string, call func()) {
	start := time.Now()
	call()
	fmt.Println("call", name, time.Since(start).Nanoseconds())
}

// stopForEveryReason does so while cycles come and go.
func stopForEveryReason() {
	null, _ := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	procs := runtime.GOMAXPROCS(0)
	debug.SetGCPercent(10)
	for round := 1; round <= 3; round++ {
		churn()
		timed("ReadMemStats", readMemStats)
		timed("Stack", func() { runtime.Stack(make([]byte, 1<<16), true) })
		timed("GoroutineProfile", func() { runtime.GoroutineProfile(make([]runtime.StackRecord, 99)) })
		timed("WriteHeapDump", func() { debug.WriteHeapDump(null.Fd()) })
		timed("GOMAXPROCS", func() { runtime.GOMAXPROCS(procs + round%2) })
		timed("trace.Start", func() { trace.Start(ioutil.Discard) })
		timed("trace.Stop", stopTrace)
	}
	timed("AllThreadsSyscall", callOnAllThreads)

	// No cycle may be cut short by the exit, and the last stop waits until the log is written.
	debug.SetGCPercent(-1)
	runtime.GC()
	timed("ReadMemStats", readMemStats)
	printOtherStops()
}

// hold keeps the stop that a call makes open, until a byte comes on stdin. The scheduler does not
// know of a raw system call, so under GODEBUG=asyncpreemptoff=1 it waits for this goroutine.
func hold(call func()) {
	var isHeld int32
	done := make(chan bool)
	go func() {
		for atomic.LoadInt32(&isHeld) == 0 {
			runtime.Gosched()
		}
		call()
		close(done)
	}()
	input := new(byte)
	atomic.StoreInt32(&isHeld, 1)
	syscall.RawSyscall(syscall.SYS_READ, 0, uintptr(unsafe.Pointer(input)), 1)
	<-done

	// This waits until the collector is through with all threads, so that the next stop can begin.
	runtime.Stack(make([]byte, 1), true)
	fmt.Println("released")
}

func init() {
	if len(os.Args) == 1 {
		return
	}
	fmt.Println("ready")
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		switch input.Text() {
		case "every reason":
			stopForEveryReason()
		case "hold GC":
			hold(runtime.GC)
		case "hold ReadMemStats":
			hold(readMemStats)
		case "ReadMemStats":
			readMemStats()
		case "panic":
			panic("as told")
		case "abort":
			syscall.Kill(os.Getpid(), syscall.SIGABRT)
			time.Sleep(time.Hour)
		case "exit":
			os.Exit(2)
		}
	}
	os.Exit(0)
}
