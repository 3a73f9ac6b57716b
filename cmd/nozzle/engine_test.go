package main

import "testing"

func TestEngine(t *testing.T) {
	runScripts(t, "engine", "ANSIBLE_TRANSPORT=local", "ANSIBLE_GATHERING=explicit")
}
