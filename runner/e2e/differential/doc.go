// Package differential runs random sequences of module tasks under ansible-core and under Nozzle, each in a sandbox of
// its own, and compares the result and the host's state after every task.
//
//	make soak SOAK=TestRandomTasks
//
// NOZZLE_SEED selects the sequences (default 1), and NOZZLE_TASKS is the number of tasks to compare (default 2000).
// Every sequence starts from the same state, so SOAK=TestRandomTasks/sequence-7$ repeats one alone. Ansible's records
// are cached in the lab's directory, under a hash of all their inputs.
package differential
