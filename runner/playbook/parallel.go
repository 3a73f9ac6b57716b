package playbook

import (
	"runtime"
	"sync"
)

// loaders holds a token for each goroutine that is loading. Most of a short run is parsing YAML. There are many for
// each core, since most of them wait for a file that another is parsing.
var loaders = make(chan struct{}, 32*runtime.GOMAXPROCS(0))

// inParallel calls do for each index below n, side by side, and waits for all.
func inParallel(n int, do func(i int)) {
	var group sync.WaitGroup
	defer group.Wait()
	for i := range n {
		if i < n-1 {
			select {
			case loaders <- struct{}{}:
				group.Go(func() {
					do(i)
					<-loaders
				})
				continue
			default:
			}
		}
		do(i)
	}
}
