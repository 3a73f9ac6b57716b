package teardown

import (
	"context"
	"encoding/json"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// requestJSON sends a request that client.Client has no method for, and decodes the response as a T. body may be nil.
func requestJSON[T any](ctx context.Context, request *rest.Request, body any) (*T, error) {
	if body != nil {
		encoded, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		request.Body(encoded)
	}
	result := request.SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	encoded, _ := result.Raw() // its error is that of result.Error
	decoded := new(T)
	return decoded, json.Unmarshal(encoded, decoded)
}
