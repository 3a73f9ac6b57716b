package operation

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"os"

	"nozzle/runner/remote/sys"
	"nozzle/runner/source"
)

// planFormatVersion is the version of the saved plan format. Every later release must read version 1.
const planFormatVersion = 1

// planFile is the content of a saved plan. Checksum detects damage and edits; it is not a signature.
type planFile struct {
	Plan
	Checksum string `json:"checksum,omitempty"`
}

// computeChecksum hashes the canonical form (RFC 8785) of a plan file without its checksum, so that reformatting the file
// or converting its line endings does not invalidate it.
func computeChecksum(document []byte) (string, error) {
	var members map[string]json.RawMessage
	if err := json.Unmarshal(document, &members); err != nil {
		return "", err
	}
	delete(members, "checksum")
	encoded, err := json.Marshal(members)
	if err != nil {
		return "", err
	}
	canonical := jsontext.Value(encoded)
	err = canonical.Canonicalize()
	return fmt.Sprintf("sha256:%x", sha256.Sum256(canonical)), err
}

func savePlan(ctx context.Context, path string, plan *Plan) error {
	file := planFile{Plan: *plan}
	encoded, err := json.Marshal(file)
	if err != nil {
		return err
	}
	if file.Checksum, err = computeChecksum(encoded); err != nil {
		return err
	}
	return writeJSON(ctx, path, file)
}

// writeJSON replaces the file at path atomically.
func writeJSON(ctx context.Context, path string, document any) error {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(document); err != nil {
		return err
	}
	return sys.WriteFile(ctx, os.Environ(), path, &buffer, sys.Attributes{})
}

// loadPlan reads a saved plan of the named operation.
func loadPlan(path, operationName string) (*Plan, error) {
	document, err := source.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("apply_plan: %w", err)
	}
	return parsePlan(document, path, operationName)
}

func parsePlan(document []byte, path, operationName string) (*Plan, error) {
	document = bytes.TrimPrefix(document, []byte("\ufeff"))
	position := source.Position{File: path}
	reportDamage := func(cause any) error {
		return source.Errorf(position, "the saved plan is damaged: %v", cause).Hintf("save it again with --check -e save_plan=FILE")
	}
	var header struct {
		FormatVersion *int `json:"format_version"`
	}
	switch err := json.Unmarshal(document, &header); {
	case err != nil:
		return nil, reportDamage(err)
	case header.FormatVersion == nil:
		return nil, reportDamage("it has no format_version")
	case *header.FormatVersion != planFormatVersion:
		return nil, source.Errorf(position, "the saved plan has format_version %d, and this release reads version %d",
			*header.FormatVersion, planFormatVersion).Hintf("apply it with the release that saved it")
	}
	var file planFile
	if err := json.Unmarshal(document, &file); err != nil {
		return nil, reportDamage(err)
	}
	if checksum, err := computeChecksum(document); err != nil || checksum != file.Checksum {
		return nil, reportDamage("its content does not match its checksum")
	}
	if file.Operation != operationName {
		return nil, source.Errorf(position, "the saved plan is for nozzle.kube.%s, not nozzle.kube.%s", file.Operation, operationName)
	}
	return &file.Plan, nil
}
