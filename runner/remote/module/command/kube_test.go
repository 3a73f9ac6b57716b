package command

import (
	"strings"
	"testing"

	"nozzle/runner/remote/module/moduletest"
)

func TestKube(t *testing.T) {
	call, ran := moduletest.StandIns(t, map[string]string{"kubectl": `case "$*" in *gone*) exit 1;; esac; echo one; echo two`})
	for _, test := range []struct {
		given         args
		commands, msg string
	}{
		{args{"files": "a.yml, b.yml", "state": "latest", "namespace": "n", "wait": true}, "kubectl --namespace=n apply --force --wait --filename=a.yml,b.yml", "success: one two"},
		{args{"resource": "po", "label": "a=b", "state": "absent"}, "kubectl get po --selector=a=b --no-headers\nkubectl delete po --selector=a=b", "success: one two"},
		{args{"resource": "po", "name": "gone", "state": "absent"}, "kubectl get po gone --no-headers", "success: "},
		{args{"resource": "po", "name": "x", "state": "absent", "force": true}, "kubectl delete po x --ignore-not-found", "success: one two"},
		{args{"resource": "po", "all": true, "state": "exists"}, "kubectl get po --all-namespaces --no-headers", "True"},
		{args{"filename": "gone"}, "kubectl apply --force --filename=gone", "error running kubectl (kubectl apply --force --filename=gone) command (rc=1), out='', err=''"},
	} {
		moduletest.Holds(t, moduletest.Try(t, call, "kube", test.given), args{"msg": test.msg, "changed": false})
		if got := ran(); got != test.commands {
			t.Errorf("%v ran %q", test.given, got)
		}
	}
}

func TestHelm(t *testing.T) {
	call, ran := moduletest.StandIns(t, map[string]string{"helm": `cd "$STATE"; case "$1 $2" in
		list*) [ -f values ] && echo '[{"name": "app", "chart": "app-1.0", "status": "deployed"}]' || echo '[]';;
		get*) cat values;;
		show*) printf 'name: app\nversion: "1.0"\n';;
		upgrade*) cat >values;;
		uninstall*) rm values;;
		"repo list") [ -f repo ] && echo '[{"name": "r", "url": "https://charts.example.com"}]' || { echo no repositories to show >&2; exit 1; };;
		"repo add") [ "$(cat)" = sesame ] && touch repo;;
		"repo remove") rm repo;;
		esac`})
	for _, replicas := range []int{1, 2} {
		moduletest.Converge(t, call, "helm", args{"name": "app", "namespace": "n", "chart_ref": "r/app", "values": args{"replicas": replicas, "key": "sesame"}})
	}
	moduletest.Converge(t, call, "helm", args{"name": "app", "namespace": "n", "state": "absent"})
	moduletest.Converge(t, call, "helm_repository", args{"name": "r", "url": "https://charts.example.com/", "username": "me", "password": "sesame"})
	moduletest.Refuses(t, call, "helm_repository", args{"name": "r", "url": "https://other.example.com"}, "already have")
	moduletest.Converge(t, call, "helm_repository", args{"name": "r", "state": "absent"})
	if commands := ran(); strings.Contains(commands, "sesame") {
		t.Errorf("a secret is in a command line:\n%s", commands)
	}
}
