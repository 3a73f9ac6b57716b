package lab

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

// Image is a value of LAB_IMAGE. The zero value is the default image, Debian 12.
type Image string

// AdditionalImages lists the images other than the default, which only soak tests use.
var AdditionalImages = []Image{"debian13", "debian13-rust"}

// GetEnvironment returns the process's environment, with LAB_IMAGE selecting the image.
func (image Image) GetEnvironment() []string { return append(os.Environ(), "LAB_IMAGE="+string(image)) }

// Build builds the image if necessary, and returns the path of its root file system.
func (image Image) Build(t testing.TB) string {
	t.Helper()
	directory := Dir()
	if image != "" {
		directory = filepath.Join(directory, "images", string(image))
	}
	if _, err := os.Stat(directory + "/ready"); err != nil {
		Output(t, "env", "LAB_IMAGE="+string(image), Tool("lab"), "setup")
	}
	return directory + "/image"
}

// hash hashes the image's package list and /etc, which has the random content of each build: host keys and password salts.
func (image Image) hash(t testing.TB) []byte {
	t.Helper()
	root, hash := image.Build(t), sha256.New()
	for _, subtree := range []string{"var/lib/dpkg/status", "etc"} {
		Must(t, fs.WalkDir(os.DirFS(root), subtree, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				fmt.Fprintf(hash, "%q %q\n", path, Read(t, filepath.Join(root, path)))
			}
			return err
		}))
	}
	return hash.Sum(nil)
}
