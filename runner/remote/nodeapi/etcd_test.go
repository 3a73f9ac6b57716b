package nodeapi

import (
	"strings"
	"testing"
)

func TestOrderRemovals(t *testing.T) {
	// A member is a letter: upper case for a healthy voter, lower case for an unhealthy voter, and L for a learner.
	for _, testCase := range []struct{ name, members, removed, expectedOrder, expectedError string }{
		{"one of three", "ABC", "A", "A", ""},
		{"two of three", "ABC", "AB", "AB", ""},
		{"unhealthy member", "ABc", "c", "c", ""},
		{"unhealthy member first", "ABc", "Bc", "cB", ""},
		{"healthy member beside an unhealthy one", "ABc", "B", "", "would lose its quorum"},
		{"one healthy of three", "Abc", "b", "", "has no quorum"},
		{"one healthy of two", "Ab", "b", "", "has no quorum"},
		{"last voter", "AL", "A", "", "no member left"},
		{"learner", "AL", "L", "L", ""},
		{"three healthy of five", "ABCde", "A", "", "would lose its quorum"},
		{"unknown ID", "Abc", "Z", "", ""},
	} {
		t.Run(testCase.name, func(t *testing.T) {
			var cluster EtcdCluster
			for id := range strings.SplitSeq(testCase.members, "") {
				cluster.Members = append(cluster.Members, EtcdMember{ID: id, Healthy: id < "a", Learner: id == "L"})
			}
			order, err := cluster.OrderRemovals(strings.Split(testCase.removed, ""))
			actualOrder := ""
			for _, member := range order {
				actualOrder += member.ID
			}
			if actualOrder != testCase.expectedOrder || (err == nil) != (testCase.expectedError == "") ||
				err != nil && !strings.Contains(err.Error(), testCase.expectedError) {
				t.Errorf("expected %q, %q, actual %q, %v", testCase.expectedOrder, testCase.expectedError, actualOrder, err)
			}
		})
	}
}
