package bench

import (
	"fmt"
	"strings"
	"testing"

	"nozzle/runner/e2e/lab"
)

// BenchmarkSubcommands runs each on one host and a short secret, and on 5,000 hosts and a secret of 10 MB.
func BenchmarkSubcommands(b *testing.B) {
	const vault = " --vault-password-file password"
	for _, row := range []struct{ name, line string }{
		{"syntax-check", "playbook -i hosts --syntax-check play.yml"},
		{"list-hosts", "playbook -i hosts --list-hosts play.yml"},
		{"list-tags", "playbook -i hosts --list-tags play.yml"},
		{"adhoc", "adhoc -i hosts node0:node1* -m debug -a var=ip"},
		{"inventory-graph", "inventory -i hosts --graph --vars"},
		{"inventory-yaml", "inventory -i hosts --list --yaml"},
		{"inventory-host", "inventory -i hosts --host node0"},
		{"vault-encrypt", "vault encrypt plain --output out" + vault},
		{"vault-encrypt_string", "vault encrypt_string --stdin-name secret" + vault},
		{"vault-decrypt", "vault decrypt sealed --output out" + vault},
		{"vault-view", "vault view sealed" + vault},
		{"vault-edit", "vault edit sealed" + vault},
		{"vault-rekey", "vault rekey sealed --new-vault-password-file password" + vault},
	} {
		for _, size := range []int{1, 5000} {
			b.Run(fmt.Sprint(row.name, "-", size), func(b *testing.B) {
				s, secret := newSite(b, ""), strings.Repeat("secret: a\n", 200*size)
				s.playbook(repeat(size, "  - {ping: {}, tags: t%d}\n"))
				for name, content := range map[string]string{"hosts": "[nodes]\n" + absentWorkers(size), "password": "word", "plain": secret} {
					lab.Write(b, s.scratch+"/"+name, content)
				}
				lab.Measure(b, s.command(nozzle, "vault", strings.Fields("encrypt plain --output sealed"+vault)...)).Succeeded(b)
				contest(b, []string{nozzle, ansible}, func(contender string) lab.Run {
					words := strings.Fields(row.line)
					command := s.command(contender, words[0], words[1:]...)
					command.Stdin, command.Env = strings.NewReader(secret), append(command.Env, "EDITOR=sed -i 1d")
					return lab.Measure(b, command)
				})
			})
		}
	}
}
