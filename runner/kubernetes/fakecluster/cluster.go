// Package fakecluster is a stateful in-memory Kubernetes API server for tests. Real client-go clients reach it over TLS and HTTP/2.
//
// A test reads and writes objects directly with Create, Get, List, Update and Delete, as another user of the cluster would. The code
// under test connects to an Endpoint. Controllers run synchronously after every write until none of them changes anything, so the
// cluster is in a steady state whenever a call or a request returns.
//
// Objects are not validated or defaulted, and status is written like any other field.
package fakecluster

import (
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Cluster is a handle to a cluster. It is safe for concurrent use.
type Cluster struct {
	*state
	fieldManager string
	// holdsLock is set in the handle that a Controller receives.
	holdsLock bool
}

// Settings are the switches of the API servers. The zero value is a healthy cluster with Kubernetes' default admission plugins.
type Settings struct {
	// PodNodeSelector enables the admission plugin of that name.
	PodNodeSelector bool
	// RejectWatchList rejects watches with sendInitialEvents, as a server without the WatchList feature does.
	RejectWatchList bool
	// EtcdUnavailable makes /readyz report "[-]etcd failed", and blocks every request for a resource.
	EtcdUnavailable bool
	// MaxPageSize, if positive, caps the limit of a paginated list.
	MaxPageSize int
	// ClockOffset is added to the system time to give the cluster's time.
	ClockOffset time.Duration
}

// state is what all handles and endpoints of a cluster share.
type state struct {
	t               testing.TB
	authority       *certificateAuthority
	defaultEndpoint *Endpoint

	mutex     sync.Mutex // guards the fields below
	settings  Settings
	resources []*Resource
	objects   map[objectKey]*object
	// history holds every change. The resourceVersion of history[i] is i+1.
	history          []change
	compactedVersion int
	changed          chan struct{} // closed and replaced when history or settings change
	deletedUIDs      map[types.UID]bool
	continuations    []objectList // the remainders of paginated lists, indexed by continue token
	controllers      []Controller
	interceptors     []*Interceptor
	mutations        []Request
}

// New starts a cluster that has one endpoint, Kubernetes' four initial namespaces and no Node. It stops when the test ends.
func New(t testing.TB) *Cluster {
	t.Helper()
	c := &Cluster{fieldManager: "kubectl", state: &state{
		t:           t,
		authority:   newCertificateAuthority(t),
		resources:   slices.Clone(builtinResources),
		objects:     map[objectKey]*object{},
		changed:     make(chan struct{}),
		deletedUIDs: map[types.UID]bool{},
		controllers: []Controller{runKubelets, newPodReplacer(), collectGarbage, finalizeNamespaces, finalizeDefinitions},
	}}
	for _, namespace := range []string{metav1.NamespaceDefault, metav1.NamespaceSystem, metav1.NamespacePublic, corev1.NamespaceNodeLease} {
		c.As(controllerManager).Create(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "kube-root-ca.crt"},
			Data:       map[string]string{"ca.crt": string(c.CACertificate())},
		})
	}
	c.defaultEndpoint = c.AddEndpoint()
	return c
}

// As returns a handle whose writes are attributed to fieldManager in managedFields. The default is "kubectl".
func (c *Cluster) As(fieldManager string) *Cluster {
	return &Cluster{state: c.state, fieldManager: fieldManager, holdsLock: c.holdsLock}
}

// Configure changes the settings.
func (c *Cluster) Configure(edit func(*Settings)) {
	defer c.lock()()
	edit(&c.settings)
	c.broadcastChange()
}

// Now returns the cluster's time, which responses report in their Date header.
func (c *Cluster) Now() time.Time {
	defer c.lock()()
	return c.now()
}

func (s *state) now() time.Time { return time.Now().Add(s.settings.ClockOffset) }

// lock acquires the mutex unless the handle holds it. If objects changed in between, unlock first runs the controllers.
func (c *Cluster) lock() (unlock func()) {
	if c.holdsLock {
		return func() {}
	}
	c.mutex.Lock()
	initialVersion := len(c.history)
	return func() {
		defer c.mutex.Unlock()
		if len(c.history) != initialVersion {
			c.runControllers()
		}
	}
}

func (s *state) broadcastChange() {
	close(s.changed)
	s.changed = make(chan struct{})
}

// checkError fails the test if err is not nil. It does not call Fatal, as controllers and interceptors run on a server's goroutines.
func (s *state) checkError(err error) {
	if err != nil {
		s.t.Helper()
		s.t.Errorf("fakecluster: %v", err)
	}
}
