package fakecluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Request describes an HTTP request in the terms of Kubernetes' authorization.
type Request struct {
	Endpoint *Endpoint
	// Verb is get, list, watch, create, update, patch, delete or deletecollection.
	Verb string
	// Resource is a name such as "pods" or "deployments.apps". It is "" for discovery and health checks.
	Resource, Subresource string
	// Name is "" for a collection. For a create, it is set only in the mutation log.
	Namespace, Name string
	FieldManager    string
	Path            string
	Query           url.Values
	Header          http.Header
	Body            []byte

	version string
}

// String returns a line such as "patch nodes w1", "create pods/eviction default/web" or "get /readyz".
func (r Request) String() string {
	if r.Resource == "" {
		return r.Verb + " " + r.Path
	}
	return strings.TrimSpace(r.Verb + " " + path.Join(r.Resource, r.Subresource) + " " + path.Join(r.Namespace, r.Name))
}

// IsMutation reports whether the request is a write other than a dry run.
func (r Request) IsMutation() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, r.Verb) && !r.Query.Has("dryRun")
}

func parseRequest(endpoint *Endpoint, source *http.Request) (Request, error) {
	body, err := io.ReadAll(source.Body)
	request := Request{Endpoint: endpoint, Path: source.URL.Path, Query: source.URL.Query(), Header: source.Header, Body: body}
	program, _, _ := strings.Cut(source.UserAgent(), "/")
	request.FieldManager = cmp.Or(request.Query.Get("fieldManager"), program)

	var group string
	var segments []string
	switch all := strings.Split(strings.Trim(request.Path, "/"), "/"); {
	case all[0] == "api" && len(all) > 2:
		request.version, segments = all[1], all[2:]
	case all[0] == "apis" && len(all) > 3:
		group, request.version, segments = all[1], all[2], all[3:]
	}
	if len(segments) > 2 && segments[0] == "namespaces" && segments[2] != "status" && segments[2] != "finalize" {
		request.Namespace, segments = segments[1], segments[2:]
	}
	if len(segments) > 0 {
		segments = append(segments, "", "")
		request.Resource = schema.GroupResource{Group: group, Resource: segments[0]}.String()
		request.Name, request.Subresource = segments[1], segments[2]
	}

	switch isCollection := request.Resource != "" && request.Name == ""; {
	case source.Method == http.MethodPost:
		request.Verb = "create"
	case source.Method == http.MethodPut:
		request.Verb = "update"
	case source.Method == http.MethodDelete && isCollection:
		request.Verb = "deletecollection"
	case source.Method == http.MethodGet && isCollection && slices.Contains([]string{"true", "1"}, request.Query.Get("watch")):
		request.Verb = "watch"
	case source.Method == http.MethodGet && isCollection:
		request.Verb = "list"
	default:
		request.Verb = strings.ToLower(source.Method)
	}
	return request, err
}

// Interceptor is called before each request is served, concurrently and without the cluster's lock, so it may use the Cluster.
// A nil result lets the request proceed. An error of k8s.io/apimachinery/pkg/api/errors is sent as its Status, and any other as an
// internal error. To delay or hang the request, block; ctx ends when the client disconnects or the endpoint stops.
type Interceptor func(ctx context.Context, request Request) error

// Results of an Interceptor that simulate network failures.
var (
	// ErrDropRequest resets the stream without serving the request.
	ErrDropRequest = errors.New("drop the request")
	// ErrDropResponse serves the request, and then resets the stream instead of responding.
	ErrDropResponse = errors.New("drop the response")
)

// Intercept adds interceptor after the existing ones, until remove is called.
func (c *Cluster) Intercept(interceptor Interceptor) (remove func()) {
	defer c.lock()()
	c.interceptors = append(c.interceptors, &interceptor)
	return func() {
		defer c.lock()()
		c.interceptors = slices.DeleteFunc(c.interceptors, func(other *Interceptor) bool { return other == &interceptor })
	}
}

func (c *Cluster) runInterceptors(ctx context.Context, request Request) error {
	unlock := c.lock()
	interceptors := slices.Clone(c.interceptors)
	unlock()
	for _, interceptor := range interceptors {
		if err := (*interceptor)(ctx, request); err != nil {
			return err
		}
	}
	return nil
}

// Forbid answers Forbidden to verbs, or to every verb if none is given, on a resource such as "secrets" or "pods/eviction".
func (c *Cluster) Forbid(resourceName string, verbs ...string) (remove func()) {
	return c.authorizeRequests(func(request Request) bool {
		return path.Join(request.Resource, request.Subresource) != resourceName || len(verbs) > 0 && !slices.Contains(verbs, request.Verb)
	})
}

// AllowOnly answers Forbidden to every request for a resource that the rules of a ClusterRole do not allow.
func (c *Cluster) AllowOnly(rules []rbacv1.PolicyRule) (remove func()) {
	includes := func(values []string, value string) bool {
		return slices.Contains(values, value) || slices.Contains(values, "*")
	}
	return c.authorizeRequests(func(request Request) bool {
		resource := schema.ParseGroupResource(request.Resource)
		return slices.ContainsFunc(rules, func(rule rbacv1.PolicyRule) bool {
			return includes(rule.Verbs, request.Verb) && includes(rule.APIGroups, resource.Group) &&
				includes(rule.Resources, path.Join(resource.Resource, request.Subresource)) &&
				(len(rule.ResourceNames) == 0 || slices.Contains(rule.ResourceNames, request.Name))
		})
	})
}

func (c *Cluster) authorizeRequests(isAllowed func(Request) bool) (remove func()) {
	return c.Intercept(func(_ context.Context, request Request) error {
		if request.Resource == "" || isAllowed(request) {
			return nil
		}
		resource := schema.ParseGroupResource(request.Resource)
		return apierrors.NewForbidden(resource, request.Name, fmt.Errorf(`User "kubernetes-admin" cannot %s resource %q in API group %q`,
			request.Verb, path.Join(resource.Resource, request.Subresource), resource.Group))
	})
}

// ListMutations returns the writes that succeeded over HTTP, in order, without dry runs.
func (c *Cluster) ListMutations() []Request {
	defer c.lock()()
	return slices.Clone(c.mutations)
}

// FormatMutations returns ListMutations as strings, without those of ignoredResources, such as "events".
func (c *Cluster) FormatMutations(ignoredResources ...string) []string {
	var lines []string
	for _, request := range c.ListMutations() {
		if !slices.Contains(ignoredResources, request.Resource) {
			lines = append(lines, request.String())
		}
	}
	return lines
}
