package node

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
)

const (
	// maxCRIReplySize equals the kubelet's limit.
	maxCRIReplySize = 16 << 20
	// grpcHeaderSize is the size of a message's compression flag and length.
	grpcHeaderSize = 5
)

// criClient implements the calls of the Container Runtime Interface that a reset requires. They are unary gRPC calls, a
// header and a protobuf over HTTP/2, so the agent needs neither the gRPC library nor crictl. The field numbers are those of
// runtime/v1 in k8s.io/cri-api.
type criClient struct {
	socketPath string
	transport  *http.Transport
}

func newCRIClient(socketPath string) criClient {
	transport := &http.Transport{Protocols: &http.Protocols{}, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", socketPath)
	}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	return criClient{socketPath, transport}
}

func (c criClient) callMethod(ctx context.Context, method string, message protobuf) (protobuf, error) {
	frame := append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
	const serviceURL = "http://localhost/runtime.v1.RuntimeService/"
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, serviceURL+method, bytes.NewReader(frame))
	if err != nil {
		return nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Te": {"trailers"}}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", method, err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxCRIReplySize))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", method, err)
	}
	// A response without a message has its status in the headers.
	getMetadata := func(name string) string { return cmp.Or(response.Trailer.Get(name), response.Header.Get(name)) }
	if code := getMetadata("Grpc-Status"); code != "0" {
		status := &grpcError{}
		status.Code, _ = strconv.Atoi(code)
		status.Message, _ = url.PathUnescape(cmp.Or(getMetadata("Grpc-Message"), response.Status))
		return nil, fmt.Errorf("%s: %w", method, status)
	}
	if len(reply) < grpcHeaderSize {
		return nil, fmt.Errorf("%s: the reply is truncated at %d bytes", method, len(reply))
	}
	return reply[grpcHeaderSize:], nil
}

// podSandbox is a pod in a container runtime.
type podSandbox struct {
	client criClient
	// name has the format namespace/name.
	id, uid, name       string
	runningContainerIDs []string
}

func (s podSandbox) String() string { return "pod " + s.name }

func (c criClient) listSandboxes(ctx context.Context) (sandboxes []podSandbox, err error) {
	sandboxList, err := c.callMethod(ctx, "ListPodSandbox", nil)
	if err != nil {
		return nil, err
	}
	containerList, err := c.callMethod(ctx, "ListContainers", nil)
	const runningState = 1
	containerIDsBySandbox := map[string][]string{}
	for _, container := range containerList.listValues(1) {
		if sandboxID := string(container.getField(2)); container.getVarint(6) == runningState {
			containerIDsBySandbox[sandboxID] = append(containerIDsBySandbox[sandboxID], string(container.getField(1)))
		}
	}
	for _, item := range sandboxList.listValues(1) {
		id, metadata := string(item.getField(1)), item.getField(2)
		sandboxes = append(sandboxes, podSandbox{
			client: c, id: id, uid: string(metadata.getField(2)), name: string(metadata.getField(3)) + "/" + string(metadata.getField(1)),
			runningContainerIDs: containerIDsBySandbox[id],
		})
	}
	return sandboxes, err
}

func (s podSandbox) usesHostNetwork(ctx context.Context) (bool, error) {
	const nodeMode = 2
	reply, err := s.client.callMethod(ctx, "PodSandboxStatus", protobuf{}.appendString(1, s.id))
	return reply.getVarint(1, 6, 1, 2, 1) == nodeMode, err // status.linux.namespaces.options.network
}

func (s podSandbox) stopContainers(ctx context.Context, gracePeriodSeconds uint64) error {
	return runConcurrently(s.runningContainerIDs, func(_ int, id string) error {
		_, err := s.client.callMethod(ctx, "StopContainer", protobuf{}.appendString(1, id).appendVarint(2, gracePeriodSeconds))
		return err
	})
}

// removeSandbox kills the containers, runs the network plugin's DEL, and deletes the sandbox.
func (s podSandbox) removeSandbox(ctx context.Context) error {
	_, err := s.client.callMethod(ctx, "StopPodSandbox", protobuf{}.appendString(1, s.id))
	if err == nil {
		_, err = s.client.callMethod(ctx, "RemovePodSandbox", protobuf{}.appendString(1, s.id))
	}
	return err
}
