package agent

// idleWorkers passes a job to a goroutine that has finished its previous one.
var idleWorkers = make(chan func())

// runOnWorker runs job on another goroutine. Goroutines are reused, because growing a new stack for each call is a noticeable part of
// the cost of a small module. Their number is that of the most concurrent calls so far.
func runOnWorker(job func()) {
	select {
	case idleWorkers <- job:
	default:
		go func() {
			for job(); ; {
				(<-idleWorkers)()
			}
		}()
	}
}
