package agent

import "testing"

// Every task pays for this check.
func BenchmarkLoginCheck(b *testing.B) {
	state := newLoginState()
	for b.Loop() {
		if state.isStale() {
			b.Fatal("the login configuration changed during the benchmark")
		}
	}
}

func BenchmarkNewLoginState(b *testing.B) {
	for b.Loop() {
		newLoginState()
	}
}
