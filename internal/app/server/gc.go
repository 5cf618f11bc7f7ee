package server

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

const (
	// Garbage may grow to the larger of these before it is collected.
	garbageBytes   = 24 << 20
	garbagePercent = 20
	// smallestHeap is what the runtime takes any smaller heap to be.
	smallestHeap = 4 << 20
)

// TuneGC sets the garbage collector's percentage now and after each collection, unless the operator has. Left at 100, it
// collects a small heap hundreds of times a second, and lets a large one double.
func TuneGC() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	var tune func(previous int)
	tune = func(previous int) {
		inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
		metrics.Read(inUse)
		percent := max(garbagePercent, int(100*garbageBytes/max(inUse[0].Value.Uint64()+inUse[1].Value.Uint64(), smallestHeap)))
		// Setting it stops the world, so a small change is not worth it.
		if percent > previous*5/4 || percent < previous*4/5 {
			debug.SetGCPercent(percent)
			previous = percent
		}
		runtime.AddCleanup(new(*byte), tune, previous)
	}
	tune(100)
}
