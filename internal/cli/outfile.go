package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// writeFile replaces a file only once all of it is written, so a failure changes nothing.
func writeFile(path string, write func(io.Writer) error) error {
	// Opening the old file, without emptying it, tests the permission to change it.
	old, err := os.OpenFile(path, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return replace(path, nil, write)
	}
	if err != nil {
		return cannotWrite(path, err)
	}
	info, err := old.Stat()
	if err == nil && !info.Mode().IsRegular() {
		// A device or a pipe has nothing to replace.
		return errors.Join(write(old), old.Close())
	}
	if err := errors.Join(err, old.Close()); err != nil {
		return cannotWrite(path, err)
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return cannotWrite(path, err)
	}
	return replace(target, info, write)
}

func replace(path string, old fs.FileInfo, write func(io.Writer) error) error {
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = old.Mode().Perm()
	}
	// The dot keeps it from becoming a source, if the folder holds data.
	temporary := filepath.Join(filepath.Dir(path), ".fletching-"+rand.Text()+".tmp")
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return cannotWrite(path, err)
	}
	defer os.Remove(temporary)
	defer file.Close()
	if err := write(file); err != nil {
		return err
	}
	if old != nil {
		// The umask may have narrowed the mode. Some file systems have none to set.
		_ = file.Chmod(mode)
	}
	if err = errors.Join(file.Sync(), file.Close()); err == nil {
		err = os.Rename(temporary, path)
	}
	return cannotWrite(path, err)
}

func cannotWrite(path string, err error) error {
	if err == nil {
		return nil
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("cannot write %s: %w", path, err)
}
