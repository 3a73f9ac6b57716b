package source

import (
	"bytes"
	"io"
	"os"
)

// MaxFileSize is the size of the largest playbook, inventory, variables or settings file that is read.
const MaxFileSize = 256 << 20

// ReadFile is os.ReadFile with a limit, which holds for pipes and devices too.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	var data bytes.Buffer
	if info.Size() <= MaxFileSize {
		data.Grow(int(info.Size()) + bytes.MinRead)
		_, err = data.ReadFrom(io.LimitReader(file, MaxFileSize+1))
	}
	if max(info.Size(), int64(data.Len())) > MaxFileSize {
		return nil, Errorf(Position{File: path}, "the file is larger than %d MiB", MaxFileSize>>20)
	}
	return data.Bytes(), err
}
