package operation

import "testing"

func TestFindMisuse(t *testing.T) {
	optionNames := []string{"drain_timeout", "node_selector", "reset_nodes", "skip_confirmation", "teardown_keep_namespaces"}
	const selection = "selection hint"
	for name, expected := range map[string]string{
		"reset_node":        "did you mean reset_nodes? Otherwise, " + selection,
		"resetNodes":        "did you mean reset_nodes? Otherwise, " + selection,
		"RESET-NODES":       "did you mean reset_nodes? Otherwise, " + selection,
		"nodes_reset":       "did you mean reset_nodes? Otherwise, " + selection,
		"rest_nodes":        "did you mean reset_nodes?",
		"no_reset":          selection,
		"skip_reset":        selection,
		"timeout":           "did you mean drain_timeout?",
		"keep_namespaces":   "did you mean teardown_keep_namespaces? Otherwise, " + selection,
		"node":              "did you mean node_selector or reset_nodes? Otherwise, " + selection,
		"limit":             selection,
		"nodes_to_keep":     selection,
		"excluded_hosts":    selection,
		"target_node_names": selection,
		"keep_images":       selection,
		"skip_drain":        selection,
		"ansible_limit":     selection,
		"wipe_data":         selection,
		"dry_run":           "to change nothing, pass --check",
		"kube_version":      "",
		"drain_retries":     "",
		"cluster_name":      "",
		"ansible_host":      "",
		"":                  "",
	} {
		if actual := findMisuse(name, true, splitNames(optionNames), selection); actual != expected {
			t.Errorf("%q: expected %q, actual %q", name, expected, actual)
		}
	}
}
