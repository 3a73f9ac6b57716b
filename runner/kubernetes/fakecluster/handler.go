package fakecluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/version"
)

// plainText is a response body that is not JSON.
type plainText string

var statusType = metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}

func (e *Endpoint) serveHTTP(writer http.ResponseWriter, source *http.Request) {
	e.activeRequests.RLock()
	defer e.activeRequests.RUnlock()
	ctx, c := source.Context(), e.cluster
	request, err := parseRequest(e, source)
	if err != nil || e.isStopped() {
		panic(http.ErrAbortHandler)
	}
	err = c.runInterceptors(ctx, request)
	dropsResponse := errors.Is(err, ErrDropResponse)
	if request.Resource != "" {
		c.waitForEtcd(ctx)
	}
	if errors.Is(err, ErrDropRequest) || ctx.Err() != nil || e.isStopped() {
		panic(http.ErrAbortHandler)
	}
	var statusCode int
	var body any
	if err == nil || dropsResponse {
		statusCode, body, err = c.serveRequest(request)
	}
	if dropsResponse {
		panic(http.ErrAbortHandler)
	}
	if err != nil {
		status := convertToStatus(err)
		if seconds, ok := apierrors.SuggestsClientDelay(err); ok {
			writer.Header().Set("Retry-After", strconv.Itoa(seconds))
		}
		statusCode, body = int(status.Code), status
	}
	writer.Header().Set("Date", c.Now().UTC().Format(http.TimeFormat))
	c.writeResponse(ctx, writer, statusCode, body)
}

// writeResponse ignores write errors, which mean that the client has disconnected.
func (c *Cluster) writeResponse(ctx context.Context, writer http.ResponseWriter, statusCode int, body any) {
	if text, ok := body.(plainText); ok {
		writer.Header().Set("Content-Type", "text/plain; charset=utf-8")
		writer.WriteHeader(statusCode)
		_, _ = writer.Write([]byte(text))
		return
	}
	writer.Header().Set("Content-Type", "application/json")
	writer.WriteHeader(statusCode)
	if stream, ok := body.(*watchStream); ok {
		c.streamEvents(ctx, writer, stream)
		return
	}
	_ = json.NewEncoder(writer).Encode(body)
}

func convertToStatus(err error) metav1.Status {
	statusErr, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		statusErr = apierrors.NewInternalError(err)
	}
	status := statusErr.Status()
	status.TypeMeta = statusType
	return status
}

func (c *Cluster) waitForEtcd(ctx context.Context) {
	for ctx.Err() == nil {
		unlock := c.lock()
		isUnavailable, changed := c.settings.EtcdUnavailable, c.changed
		unlock()
		if !isUnavailable {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (c *Cluster) serveRequest(request Request) (statusCode int, body any, err error) {
	defer c.lock()()
	if request.Resource == "" {
		return c.serveNonResource(request)
	}
	resource := c.findResource(func(r *Resource) bool { return r.Name() == request.Resource && r.Version == request.version })
	if resource == nil {
		return 0, nil, newUnknownPathError()
	}
	key := objectKey{resource, request.Namespace, request.Name}
	var stored *object
	statusCode = http.StatusOK
	switch {
	case request.Verb == "list":
		body, err = c.serveList(resource, request)
	case request.Verb == "watch":
		body, err = c.openWatch(resource, request)
	case request.Verb == "create" && resource == pods && request.Subresource == "eviction":
		statusCode, err = http.StatusCreated, c.serveEviction(key, request)
		body = metav1.Status{TypeMeta: statusType, Status: metav1.StatusSuccess, Code: http.StatusCreated}
	case request.Subresource != "" && request.Subresource != "status" && request.Subresource != "finalize":
		err = newUnknownPathError()
	case request.Verb == "get":
		stored, err = c.getObject(key)
	case request.Verb == "create":
		statusCode = http.StatusCreated
		stored, err = c.serveWrite(key, request, json.RawMessage(request.Body), c.createObject)
	case request.Verb == "update":
		stored, err = c.serveWrite(key, request, json.RawMessage(request.Body), c.updateObject)
	case request.Verb == "patch":
		stored, err = c.servePatch(key, request)
	case request.Verb == "delete":
		stored, err = c.serveDelete(key, request)
	default:
		err = apierrors.NewMethodNotSupported(resource.groupResource(), request.Verb)
	}
	if stored != nil {
		request.Name, body = stored.Name, formatObject(stored, request)
	}
	if err == nil && request.IsMutation() {
		c.mutations = append(c.mutations, request)
	}
	return statusCode, body, err
}

func newUnknownPathError() error {
	return apierrors.NewGenericServerResponse(http.StatusNotFound, "", schema.GroupResource{}, "", "", 0, false)
}

func (s *state) serveNonResource(request Request) (statusCode int, body any, err error) {
	switch request.Path {
	case "/version":
		return http.StatusOK, version.Info{Major: "1", Minor: "34", GitVersion: "v1.34.0"}, nil
	case "/readyz", "/livez", "/healthz":
		if s.settings.EtcdUnavailable {
			report := "[+]ping ok\n[-]etcd failed: reason withheld\n" + request.Path[1:] + " check failed\n"
			return http.StatusInternalServerError, plainText(report), nil
		}
		return http.StatusOK, plainText("ok"), nil
	case "/readyz/etcd":
		if s.settings.EtcdUnavailable {
			return http.StatusInternalServerError, plainText("internal server error: context deadline exceeded\n"), nil
		}
		return http.StatusOK, plainText("ok"), nil
	}
	if document := s.getDiscoveryDocument(request.Path); document != nil {
		return http.StatusOK, document, nil
	}
	return 0, nil, newUnknownPathError()
}

// writeFunc is createObject or updateObject.
type writeFunc func(*object, writeOptions) (*object, error)

// serveWrite decodes document and passes it to write.
func (s *state) serveWrite(key objectKey, request Request, document any, write writeFunc) (*object, error) {
	next, err := decodeObject(key.resource, document)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	next.Namespace = cmp.Or(next.Namespace, key.namespace)
	if next.Namespace != key.namespace || key.name != "" && next.Name != key.name {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("the object %s does not match the URL %s", next.key(), request.Path))
	}
	if request.Verb == "create" {
		next.UID, next.CreationTimestamp, next.DeletionTimestamp = "", metav1.Time{}, nil
	}
	return write(next, writeOptions{fieldManager: request.FieldManager, dryRun: request.Query.Has("dryRun")})
}

func (s *state) servePatch(key objectKey, request Request) (*object, error) {
	if contentType := request.Header.Get("Content-Type"); contentType != string(types.MergePatchType) {
		return nil, apierrors.NewBadRequest("fakecluster supports only merge patches, not " + contentType)
	}
	previous, err := s.getObject(key)
	if err != nil {
		return nil, err
	}
	var patch map[string]any
	if err := decodeBody(request, &patch); err != nil {
		return nil, err
	}
	return s.serveWrite(key, request, applyMergePatch(*convertTo[map[string]any](s, previous), patch), s.updateObject)
}

func (s *state) serveDelete(key objectKey, request Request) (*object, error) {
	options := metav1.DeleteOptions{DryRun: request.Query["dryRun"]}
	if err := decodeBody(request, &options); err != nil {
		return nil, err
	}
	request.recordDryRun(options)
	return s.deleteObject(key, options)
}

func (s *state) serveEviction(key objectKey, request Request) error {
	eviction := policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{DryRun: request.Query["dryRun"]}}
	if err := decodeBody(request, &eviction); err != nil {
		return err
	}
	if eviction.Name != key.name {
		return apierrors.NewBadRequest("name in URL does not match name in Eviction object")
	}
	options := *cmp.Or(eviction.DeleteOptions, &metav1.DeleteOptions{})
	request.recordDryRun(options)
	return s.evictPod(key, options)
}

// recordDryRun copies a dryRun option from the body to the query, where IsMutation reads it.
func (r Request) recordDryRun(options metav1.DeleteOptions) {
	if len(options.DryRun) > 0 {
		r.Query["dryRun"] = options.DryRun
	}
}

func decodeBody(request Request, destination any) error {
	if len(request.Body) == 0 {
		return nil
	}
	if err := convertJSON(json.RawMessage(request.Body), destination); err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	return nil
}

func (r Request) acceptsMetadataOnly() bool {
	return strings.Contains(r.Header.Get("Accept"), "as=PartialObjectMetadata")
}

// formatObject returns stored in the representation that request accepts.
func formatObject(stored *object, request Request) any {
	if !request.acceptsMetadataOnly() {
		return stored
	}
	return metav1.PartialObjectMetadata{
		TypeMeta: metav1.TypeMeta{APIVersion: "meta.k8s.io/v1", Kind: "PartialObjectMetadata"}, ObjectMeta: stored.ObjectMeta,
	}
}
