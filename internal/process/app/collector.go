package app

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// Go lets a heap double between collections. A server's grows by no more than mostGrowth, or by leastPercent if that is more.
const mostGrowth, leastPercent = 256 << 20, 30

// boundGrowth keeps to that from now on, unless GOGC is set.
var boundGrowth = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		afterCollection(struct{}{})
	}
})

func afterCollection(struct{}) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	debug.SetGCPercent(int(min(max(100*mostGrowth/(live[0].Value.Uint64()+1), leastPercent), 100)))
	runtime.AddCleanup(new(*byte), afterCollection, struct{}{}) // it runs once the next collection has freed that
}
