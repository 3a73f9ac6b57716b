package main

import (
	"testing"

	"nozzle/runner/compat"
	"nozzle/runner/e2e/oracle"
)

func TestEachVersionGivesTheResultsOfItsAnsible(t *testing.T) {
	for minor := compat.DefaultVersion.Minor; minor <= compat.NewestVersion.Minor; minor++ {
		version := compat.Version{Major: 2, Minor: minor}
		t.Run(version.FormatMinor(), func(t *testing.T) { oracle.CheckCases(t, "nozzle", "../../testdata/versions", version) })
	}
}
