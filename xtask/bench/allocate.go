// For each number on stdin, allocates that many cycles, keeping the latest.
package main

import (
	"fmt"
	"strconv"
)

type cycle struct {
	label string
	next  *cycle
}

var kept [10000]*cycle

func main() {
	for {
		var count int
		if _, err := fmt.Scanln(&count); err != nil {
			return
		}
		for i := range count {
			fresh := &cycle{label: strconv.Itoa(i)}
			fresh.next = fresh
			kept[i%len(kept)] = fresh
		}
		fmt.Println("done")
	}
}
