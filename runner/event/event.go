// Package event holds plain records of what happens in a run. The engine makes them, and every report is built from
// them alone. They are safe to show: what no_log hides is already gone.
package event

import (
	"nozzle/runner/source"
	"nozzle/runner/value"
)

// Event is one of the types in this package.
type Event any

// Sink takes events. It is called from many goroutines.
type Sink interface{ Emit(Event) }

type (
	// PlaybookStart opens a playbook that was named on the command line.
	PlaybookStart struct {
		Path  string
		Plays int
		// Check is the flag --check.
		Check bool
	}
	// PlayStart opens a play, or one of its `serial` batches.
	PlayStart struct {
		Name  string
		At    source.Position
		Check bool
	}
	// NoHostsMatched follows the PlayStart of a play that has no hosts.
	NoHostsMatched struct{}
	// NoHostsLeft says that a failure has ended the play for every host.
	NoHostsLeft struct{}
	// HostStart says that a task starts on a host. It is emitted only under show_per_host_start.
	HostStart struct {
		Task *Task
		Host string
	}
	// Working says that a host has begun something that takes time.
	Working struct {
		Task *Task
		Host string
	}
	// Retry says that a task's `until` does not hold yet.
	Retry struct {
		Result
		// Name is the task's name for this loop item, without its role. It is empty if the task has no name.
		Name string
		Left int
	}
	// Included says that a file or role is about to run.
	Included struct {
		Task  *Task
		Name  string
		Hosts []string
		// Label is the loop item, if there is one.
		Label any
	}
	// Notified says that a handler is to run on a host.
	Notified struct{ Handler, Host string }
	// Warning is shown once, however often it comes.
	Warning struct{ Text string }
	// Message is text for the user while a task runs, such as a plan or what is being waited for.
	Message struct {
		// Task is nil for a message that belongs to none.
		Task       *Task
		Host, Text string
	}
	// Report is an operation's plan or summary. No callback setting hides it.
	Report struct{ Text string }
	// Trace is detail about a connection.
	Trace struct{ Host, Text string }
)

// TraceVerbosity is the least verbosity at which Trace events are emitted.
const TraceVerbosity = 3

// TaskID is an opaque, comparable identifier of a loaded task. It is the same in every `serial` batch, for every host
// of a free strategy and in every run of a handler. Each import or include of a file loads tasks with new identifiers.
type TaskID any

// Task opens a task. Later events point at it.
type Task struct {
	ID TaskID
	// Name is the text of the banner, which starts with the role's name.
	Name string
	// Module is the module's short name.
	Module  string
	At      source.Position
	Hosts   int
	Handler bool
	Check   bool
	// Args are the arguments as written, or nil under no_log.
	Args *value.Dict
	// Interleaved says that other tasks run at the same time, as under the free strategy.
	Interleaved bool
}

// Status is how a task, or one item of it, ended on a host.
type Status uint8

// The statuses, from best to worst.
const (
	Skipped Status = iota
	OK
	Changed
	Failed
	Unreachable
)

// Result is the end of a task, or of one loop item, on one host.
type Result struct {
	Task *Task
	Host string
	// Delegate names the host that did the work, if it was another, and DelegateAddress where that is.
	Delegate, DelegateAddress string
	Status                    Status
	Data                      *value.Dict
	// Item marks one item's result, which Label stands for. Looped marks the result that sums up the items.
	Item, Looped bool
	Label        any
	// Ignored says that ignore_errors or ignore_unreachable applies.
	Ignored bool
	// Shown asks for Data to be printed without -v, and Diff for the "diff" in it.
	Shown, Diff bool
	// Silent marks the success of an include, which Included tells of instead.
	Silent bool
}

// Recap closes a playbook.
type Recap struct {
	Hosts []Tally
	// Custom holds what set_stats recorded, by host name; the whole run's is under "_run".
	Custom *value.Dict
	Check  bool
	// Stopped says where each host was, if the run was interrupted.
	Stopped []Stop
}

// Tally counts one host's results.
type Tally struct {
	Host                                                        string
	OK, Changed, Unreachable, Failed, Skipped, Rescued, Ignored int
}

// Stop is the last task that a host took up before an interruption.
type Stop struct {
	Host string
	Task *Task
	// Finished tells a task that ran to its end from one that was cut short.
	Finished bool
	// Detail says what became of the task's package transaction, or is empty.
	Detail string
}
