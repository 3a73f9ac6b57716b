package files

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"nozzle/runner/remote/module"
)

// externalCompressors names the host's program for each format that Go's library cannot write.
var externalCompressors = map[string]string{"bz2": "bzip2", "xz": "xz"}

// createArchive writes the archive to a new file in directory, and returns its path.
func (plan *archivePlan) createArchive(ctx context.Context, c *module.Call, format, directory string) (string, error) {
	path := filepath.Join(directory, "archive")
	file, err := os.Create(path)
	if err != nil {
		return "", err
	}
	switch format {
	case "zip":
		err = plan.writeZip(ctx, file)
	case "gz":
		compressor := gzip.NewWriter(file)
		err = errors.Join(plan.writeUncompressed(ctx, compressor), compressor.Close())
	default:
		err = plan.writeUncompressed(ctx, file)
	}
	if err = errors.Join(err, file.Close()); err != nil || externalCompressors[format] == "" {
		return path, err
	}
	return path + "." + format, c.Tool(externalCompressors[format], path).Do(ctx)
}

func (plan *archivePlan) writeUncompressed(ctx context.Context, w io.Writer) error {
	if !plan.isContainer {
		return copyFileContent(w, plan.sources[0])
	}
	writer := tar.NewWriter(w)
	err := plan.visitMembers(ctx, os.Lstat, func(path, name string, info fs.FileInfo) error {
		linkTarget, _ := os.Readlink(path) // empty unless path is a symlink
		header, err := tar.FileInfoHeader(info, linkTarget)
		if err != nil {
			return err
		}
		header.Name = name
		if err := writer.WriteHeader(header); err != nil || !info.Mode().IsRegular() {
			return err
		}
		return copyFileContent(writer, path)
	})
	return errors.Join(err, writer.Close())
}

// writeZip stores the content of a symlink's target.
func (plan *archivePlan) writeZip(ctx context.Context, w io.Writer) error {
	writer := zip.NewWriter(w)
	err := plan.visitMembers(ctx, os.Stat, func(path, name string, info fs.FileInfo) error {
		header, err := zip.FileInfoHeader(info)
		if err != nil {
			return err
		}
		header.Name, header.Method = name, zip.Deflate
		content, err := writer.CreateHeader(header)
		if err != nil || !info.Mode().IsRegular() {
			return err
		}
		return copyFileContent(content, path)
	})
	return errors.Join(err, writer.Close())
}

// visitMembers calls visit with each member's path, its name in the archive, and the result of stat.
func (plan *archivePlan) visitMembers(
	ctx context.Context, stat func(string) (fs.FileInfo, error), visit func(path, name string, info fs.FileInfo) error,
) error {
	for _, path := range plan.members {
		info, err := stat(path)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		name, err := filepath.Rel(plan.root, path)
		if err != nil {
			return err
		}
		if info.IsDir() {
			name += "/"
		}
		if err := visit(path, name, info); err != nil {
			return err
		}
	}
	return nil
}

func copyFileContent(w io.Writer, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
