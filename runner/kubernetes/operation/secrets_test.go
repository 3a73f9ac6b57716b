package operation_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"nozzle/runner/kubernetes/fakecluster"
	"nozzle/runner/kubernetes/operation/operationtest"
	"nozzle/runner/kubernetes/operation/placement"
	"nozzle/runner/vault"
)

func TestSavedPlanOmitsInlineVaultValuesAndStillApplies(t *testing.T) {
	const secret = "project-x"
	ciphertext, err := vault.Encrypt([]byte(secret), operationtest.VaultPassword, "", nil)
	if err != nil {
		t.Fatal(err)
	}
	environment := operationtest.New(t, placement.Definition)
	environment.AddHost("w1", operationtest.Worker)
	environment.WriteFile("host_vars/w1.yml", fmt.Sprintf("node_labels: {tenant: !vault %q}", ciphertext))
	path := filepath.Join(environment.Directory, "plan.json")
	environment.Run(operationtest.Command{ExtraVariables: "save_plan: " + path, Check: true}).Expect(t, 0, "!"+secret)
	if content, err := os.ReadFile(path); err != nil || strings.Contains(string(content), secret) {
		t.Fatalf("expected a plan without the secret, actual error %v and content:\n%s", err, content)
	}
	environment.Run(operationtest.Command{ExtraVariables: "apply_plan: " + path, Unattended: true}).Expect(t, 0)
	if actual := fakecluster.Get[corev1.Node](environment.Cluster, "", "w1").Labels["tenant"]; actual != secret {
		t.Errorf("expected the label value %q, actual %q", secret, actual)
	}
}
