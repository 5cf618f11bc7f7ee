package capacity

import (
	"os"
	"runtime"
)

// minThreads is more than the costly work of all callers together can keep busy on a small machine.
const minThreads = 16

// cores is read before [AddThreads] changes what the runtime reports.
var cores = runtime.GOMAXPROCS(0)

// HalfTheCores is how much of one kind of costly work may run at once.
func HalfTheCores() int64 { return int64(max(cores/2, 1)) }

// AddThreads lets more goroutines run at once than there are cores, unless the operator has set GOMAXPROCS. While all
// its threads are busy Go looks at the network only every 10 ms, so each round trip to the database waits, with the
// workspace's lock held. With a thread to spare, the kernel runs it at once.
func AddThreads() {
	if os.Getenv("GOMAXPROCS") == "" && cores < minThreads {
		runtime.GOMAXPROCS(minThreads)
	}
}
