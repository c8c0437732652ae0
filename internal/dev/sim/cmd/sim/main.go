// Command sim runs the simulator; see docs/simulator.md.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"time"

	"github.com/cellactor/cellactor/internal/dev/sim"
)

// enoughSeeds is the size of a run that must reach every fault and branch.
const enoughSeeds = 10000

func main() {
	seeds := flag.Uint64("seeds", 10000, "how many seeds to run; a single one prints its transcript")
	first := flag.Uint64("first", 1, "the first seed")
	flag.Parse()
	if *seeds == 0 || flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	debug.SetGCPercent(2000) // Runs are small and short, so the heap is nearly all garbage.

	began := time.Now()
	reached, failure := sim.RunMany(*first, *seeds)
	if failure != nil {
		fmt.Printf("%s\nseed %d failed: %s\nto see it again: make sim SEEDS=1 FIRST=%[2]d\n", failure.Transcript(),
			failure.Seed, failure.Violation)
		os.Exit(1)
	}
	missed := 0
	if *seeds == 1 {
		fmt.Print(sim.Run(*first).Transcript())
	} else {
		missed = table("Faults", sim.Faults(), reached) + table("Rare branches", sim.Branches(), reached)
	}
	fmt.Printf("\nseeds %d to %d passed in %s\n", *first, *first+*seeds-1, time.Since(began).Round(time.Millisecond))
	if missed > 0 && *seeds >= enoughSeeds {
		fmt.Printf("but %d faults or branches were never reached\n", missed)
		os.Exit(1)
	}
}

func table(title string, names []string, reached sim.Coverage) (missed int) {
	fmt.Printf("\n%s\n", title)
	for _, name := range names {
		fmt.Printf("%10d  %s\n", reached[name], name)
		if reached[name] == 0 {
			missed++
		}
	}
	return missed
}
