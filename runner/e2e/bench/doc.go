// Package bench times Nozzle beside Ansible and Mitogen, with the same settings, in one run: `make bench`.
//
// Each benchmark takes turns between its contenders for BENCH_ROUNDS rounds (3 unless set), and reports their medians
// and ratios. KUBESPRAY_DIR and MITOGEN_DIR name checkouts. BENCH_WITHOUT names contenders to leave out.
package bench
