package sys

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// timestampGranularity is the coarsest tick of a file system's clock. A file that is younger can change again unnoticed.
const timestampGranularity = time.Second

// FileVersion changes whenever a file is written or replaced. It is zero for a missing file.
type FileVersion struct {
	inode      uint64
	size       int64
	changeTime unix.Timespec
}

// ReadFileVersion follows symbolic links.
func ReadFileVersion(path string) FileVersion {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return FileVersion{}
	}
	return FileVersion{stat.Ino, stat.Size, stat.Ctim}
}

// GetChangeTime returns when the file's content or attributes last changed.
func (v FileVersion) GetChangeTime() time.Time { return time.Unix(v.changeTime.Unix()) }

func (v FileVersion) isRecent() bool {
	return time.Since(v.GetChangeTime()).Abs() <= timestampGranularity
}

// FileCache holds a value that is derived from files. Its zero value is empty, and it is safe for concurrent use.
type FileCache[T any] struct {
	mu       sync.Mutex
	versions []FileVersion
	value    T
}

// Get returns the cached value if the files at paths are unchanged, and otherwise calls load. An error is not cached.
func (c *FileCache[T]) Get(paths []string, load func() (T, error)) (T, error) {
	versions := make([]FileVersion, len(paths))
	for i, path := range paths {
		versions[i] = ReadFileVersion(path)
	}
	c.mu.Lock()
	value, valid := c.value, c.versions != nil && slices.Equal(c.versions, versions)
	c.mu.Unlock()
	if valid {
		return value, nil
	}
	cacheable := !slices.ContainsFunc(versions, FileVersion.isRecent)
	value, err := load()
	if err == nil && cacheable {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.versions, c.value = versions, value
	}
	return value, err
}
