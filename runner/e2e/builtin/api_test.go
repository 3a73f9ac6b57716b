//go:build linux

package builtin

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/yaml"
)

type object = unstructured.Unstructured

// api is the tests' own client, which shares no code with the one under test.
type api struct {
	server string
	client *http.Client
}

func newAPI(t testing.TB, kubeconfig string) *api {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	config.Dial = dialInLab
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		t.Fatal(err)
	}
	return &api{config.Host, client}
}

// send takes its body as YAML.
func (a *api) send(method, path, body string) (*object, error) {
	var encoded []byte
	if body != "" {
		var err error
		if encoded, err = yaml.YAMLToJSON([]byte(body)); err != nil {
			return nil, fmt.Errorf("%w in %s", err, body)
		}
	}
	request, err := http.NewRequest(method, a.server+path, bytes.NewReader(encoded))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := a.client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode == http.StatusNotFound && method != http.MethodPost {
		return nil, err
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("%s %s: %s", method, path, reply)
	}
	o := &object{}
	return o, json.Unmarshal(reply, &o.Object)
}

// at is the path of a resource, given as kubectl names it, and optionally of one object.
func at(namespace, resource string, name ...string) string {
	plural, group, _ := strings.Cut(resource, ".")
	path := "/api/v1"
	if group == "argoproj.io" {
		path = "/apis/argoproj.io/v1alpha1"
	} else if group != "" {
		path = "/apis/" + group + "/v1"
	}
	if namespace != "" {
		path += "/namespaces/" + namespace
	}
	return strings.Join(append([]string{path, plural}, name...), "/")
}

func (l *lab) call(method, path, body string) *object {
	l.Helper()
	o, err := l.send(method, path, body)
	l.must(err)
	return o
}

// get returns nil for what does not exist.
func (l *lab) get(path string) *object { l.Helper(); return l.call(http.MethodGet, path, "") }

func (l *lab) create(path, format string, args ...any) *object {
	l.Helper()
	return l.call(http.MethodPost, path, fmt.Sprintf(format, args...))
}

func (l *lab) patch(path, format string, args ...any) {
	l.Helper()
	l.call(http.MethodPatch, path, fmt.Sprintf(format, args...))
}

func (l *lab) delete(path string) {
	l.Helper()
	l.call(http.MethodDelete, path+"?gracePeriodSeconds=0", "")
}

func itemsOf(list *object) (items []*object) {
	if list != nil {
		raw, _ := list.Object["items"].([]any)
		for _, item := range raw {
			items = append(items, &object{Object: item.(map[string]any)})
		}
	}
	return items
}

func (l *lab) list(path string) []*object { l.Helper(); return itemsOf(l.get(path)) }

func (l *lab) exists(paths ...string) {
	l.Helper()
	for _, path := range paths {
		if o := l.get(path); o == nil || o.GetDeletionTimestamp() != nil {
			l.Errorf("%s should not have been deleted", path)
		}
	}
}

func (l *lab) gone(paths ...string) {
	l.Helper()
	for _, path := range paths {
		if l.get(path) != nil {
			l.Errorf("%s should be gone", path)
		}
	}
}

// field is the text of a value at a dotted path, or "".
func field(o *object, path string) string {
	if o != nil {
		if v, found, _ := unstructured.NestedFieldNoCopy(o.Object, strings.Split(path, ".")...); found {
			return fmt.Sprint(v)
		}
	}
	return ""
}

func condition(o *object, kind string) string {
	conditions, _, _ := unstructured.NestedFieldNoCopy(o.Object, "status", "conditions")
	list, _ := conditions.([]any)
	for _, item := range list {
		if c := item.(map[string]any); c["type"] == kind {
			return c["status"].(string)
		}
	}
	return ""
}

func nodeAt(name string) string { return at("", "nodes", name) }

func (l *lab) cordoned(name string) bool {
	return field(l.get(nodeAt(name)), "spec.unschedulable") == "true"
}

// namespace makes one in which pods can be created.
func (l *lab) namespace(name string) {
	l.create(at("", "namespaces"), "{metadata: {name: %s}}", name)
	l.await("the default service account", func() bool { return l.get(at(name, "serviceaccounts", "default")) != nil })
}

const container = "containers: [{name: c, image: 'lab.test/busybox:1', imagePullPolicy: Never}]"

// deploy makes a Deployment with more lines in its pods' spec, and returns its path.
func (l *lab) deploy(namespace, name string, replicas int, spec string) string {
	l.create(at(namespace, "deployments.apps"), `{metadata: {name: %[1]s}, spec: {replicas: %d, selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {%[3]s, %s}}}}`, name, replicas, container, spec)
	return at(namespace, "deployments.apps", name)
}

func (l *lab) awaitReady(deployment string) {
	l.Helper()
	l.await(deployment, func() bool {
		o := l.get(deployment)
		return field(o, "status.readyReplicas") == field(o, "spec.replicas")
	})
}

// deadNode registers a Node that has no machine, and has been NotReady for some time.
func (l *lab) deadNode(name string, since time.Duration, metadata string) {
	l.create(at("", "nodes"), `{metadata: {name: %s, %s}, spec: {providerID: 'lab://%[1]s'},
  status: {conditions: [{type: Ready, status: Unknown, lastTransitionTime: '%[3]s', lastHeartbeatTime: '%[3]s'}]}}`,
		name, metadata, time.Now().Add(-since).UTC().Format(time.RFC3339))
	l.Cleanup(func() { l.delete(nodeAt(name)) })
}

// boundPod puts a pod on a node, where it tolerates everything.
func (l *lab) boundPod(namespace, name, node, spec string) string {
	l.create(at(namespace, "pods"), "{metadata: {name: %s}, spec: {nodeName: %s, tolerations: [{operator: Exists}], %s, %s}}", name, node, container, spec)
	return at(namespace, "pods", name)
}
