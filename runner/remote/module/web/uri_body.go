package web

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/textproto"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"nozzle/runner/remote/module"
	"nozzle/runner/value"
)

// content prepares the request's body. Call release when the request is over.
func (a *uriArguments) content(c *module.Call) (content body, release func(), err error) {
	if a.Source != "" {
		return a.fileContent(c)
	}
	text, isText := a.Body.(string)
	switch {
	case a.BodyFormat == "json":
		if content.mediaType = "application/json"; !isText && a.Body != nil {
			text, err = value.JSON(a.Body, value.JSONStyle{ASCII: true})
		}
	case a.BodyFormat == "form-urlencoded":
		if content.mediaType = "application/x-www-form-urlencoded"; !isText {
			text, err = formEncode(a.Body)
		}
	case a.BodyFormat == "form-multipart":
		text, content.mediaType, err = multipartEncode(a.Body)
	case a.Body != nil:
		text, content.mediaType = formatText(a.Body), "application/x-www-form-urlencoded"
	}
	if err != nil {
		return body{}, nil, fmt.Errorf("failed to parse body as %s: %w", a.BodyFormat, err)
	}
	content.size = int64(len(text))
	content.open = func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(text)), nil }
	return content, func() {}, nil
}

// formatText returns the text to send for a value. Before ansible-core 2.19, a template whose result is JSON text gives
// a dict or a list, so those are encoded as JSON again.
func formatText(v any) string {
	switch v.(type) {
	case *value.Dict, *value.List:
		if text, err := value.JSON(v, value.JSONStyle{ASCII: true}); err == nil {
			return text
		}
	}
	return value.Str(v)
}

// fileContent keeps a file from the controller in a nameless temporary one, since it may have to be sent twice.
func (a *uriArguments) fileContent(c *module.Call) (content body, release func(), err error) {
	var file *os.File
	if c.Payload == nil {
		file, err = os.Open(a.Source)
	} else if file, err = os.CreateTemp(c.Env.Get("TMPDIR"), "nozzle-"); err == nil {
		os.Remove(file.Name())
		var payload io.ReadCloser
		if payload, err = c.Payload(); err == nil {
			defer payload.Close()
			_, err = io.Copy(file, payload)
		}
	}
	if err == nil {
		content.size, err = file.Seek(0, io.SeekEnd)
	}
	if err != nil {
		file.Close()
		return body{}, nil, fmt.Errorf("Unable to open source file %s: %w", a.Source, err)
	}
	if content.mediaType = "application/x-www-form-urlencoded"; a.BodyFormat == "json" {
		content.mediaType = "application/json"
	}
	size := content.size
	content.open = func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(file, 0, size)), nil }
	return content, func() { file.Close() }, nil
}

// formEncode takes a dict or a list of pairs. A list as a value repeats its name.
func formEncode(form any) (string, error) {
	var fields []string
	add := func(name, values any) {
		for _, v := range value.Items(values) {
			if v != nil {
				fields = append(fields, url.QueryEscape(value.Str(name))+"="+url.QueryEscape(formatText(v)))
			}
		}
	}
	if dict, ok := form.(*value.Dict); ok {
		for name, v := range dict.All() {
			add(name, v)
		}
		return strings.Join(fields, "&"), nil
	}
	for _, item := range value.Items(form) {
		pair := value.Items(item)
		if len(pair) != 2 {
			return "", errors.New("it must be text, a dict or a list of pairs")
		}
		add(pair[0], pair[1])
	}
	return strings.Join(fields, "&"), nil
}

// multipartEncode takes a dict of texts, and of dicts with filename, content, mime_type and multipart_encoding. The controller
// sends the content of its own files as content_base64.
func multipartEncode(form any) (text, mediaType string, err error) {
	fields, ok := form.(*value.Dict)
	if !ok {
		return "", "", fmt.Errorf("Mapping is required, cannot be type %s", value.TypeName(form))
	}
	var encoded strings.Builder
	writer := multipart.NewWriter(&encoded)
	for name, v := range fields.Named() {
		header := textproto.MIMEHeader{}
		disposition, partType, data := map[string]string{"name": name}, "text/plain", []byte(formatText(v))
		if part, ok := v.(*value.Dict); ok {
			filename := value.Field[string](part, "filename")
			if filename != "" {
				disposition["filename"] = filepath.Base(filename)
			}
			partType = cmp.Or(value.Field[string](part, "mime_type"), mime.TypeByExtension(filepath.Ext(filename)), "application/octet-stream")
			switch {
			case part.Has("content_base64"):
				data, err = base64.StdEncoding.DecodeString(value.Field[string](part, "content_base64"))
			case part.Value("content") != nil:
				data = []byte(formatText(part.Value("content")))
			case filename != "":
				data, err = os.ReadFile(filename)
			default:
				err = errors.New("a multipart field needs filename or content")
			}
			if err != nil {
				return "", "", err
			}
			switch encoding := part.Value("multipart_encoding"); encoding {
			case nil, "7or8bit":
			case "base64":
				header.Set("Content-Transfer-Encoding", "base64")
				data = encodeBase64Lines(data)
			default:
				return "", "", fmt.Errorf("multipart_encoding must be base64 or 7or8bit, got %s", value.Str(encoding))
			}
		}
		header.Set("Content-Disposition", mime.FormatMediaType("form-data", disposition))
		header.Set("Content-Type", partType)
		// Writing to memory cannot fail.
		part, _ := writer.CreatePart(header)
		_, _ = part.Write(data)
	}
	err = writer.Close()
	return encoded.String(), writer.FormDataContentType(), err
}

// encodeBase64Lines encodes data in lines of 76 characters, as RFC 2045 requires.
func encodeBase64Lines(data []byte) (encoded []byte) {
	const bytesPerLine = 57
	for line := range slices.Chunk(data, bytesPerLine) {
		encoded = append(base64.StdEncoding.AppendEncode(encoded, line), "\r\n"...)
	}
	return encoded
}
