// Package builtin tests the built-in playbooks end to end: the binary that NOZZLE_BIN names, against the lab's cluster.
//
// The tests need root and NOZZLE_LAB, the path of testdata/lab. They take the lab's lock themselves, and replace its
// hosts. The long ones also need NOZZLE_SOAK=1.
package builtin
