package connectors

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"fletching/feature"
	"fletching/internal/parallel"
)

// File is one version of a file: a local one, a remote one, or what is made of either by unpacking or decoding.
type File struct {
	// Path names it in messages. Only [File.Local] gives a path that can be opened.
	Path string
	// One of these is set.
	stamp  stamp
	remote *remoteFile
	made   *derivation
}

// stored returns the local or remote file that f is, or is made of.
func (f File) stored() File {
	for f.made != nil {
		f = f.made.from
	}
	return f
}

// version differs between any two files that may have different contents. It holds no credential.
func (f File) version() string {
	switch s := f.stamp; {
	case f.made != nil:
		return fmt.Sprintf("%s %q", f.made.from.version(), f.made.how)
	case f.remote != nil:
		return fmt.Sprintf("%q %d %q", f.remote.Key, f.remote.Size, f.remote.version)
	default:
		return fmt.Sprintf("%q %d %d %d %d %d", f.Path, s.size, s.modified, s.changed, s.inode, s.device)
	}
}

// unvouched reports whether a file's service gives nothing by which a later version could be told from it.
func (f File) unvouched() bool {
	remote := f.stored().remote
	return remote != nil && (remote.Inexact || remote.held != nil)
}

// stamp differs between any two versions of a file, once [Settle] has returned.
type stamp struct {
	size, modified, changed int64
	inode, device           uint64
}

func stampOf(info fs.FileInfo) stamp {
	system := info.Sys().(*syscall.Stat_t)
	//nolint:unconvert // The device's type differs between systems.
	return stamp{info.Size(), info.ModTime().UnixNano(), changeTime(system), system.Ino, uint64(system.Dev)}
}

// Stat returns the current version of a local file.
func Stat(path string) (File, error) {
	info, err := os.Stat(path)
	if err != nil {
		return File{}, Blame(path, err)
	}
	if !info.Mode().IsRegular() {
		return File{}, feature.Errorf(feature.BadData, "%s is not a regular file; save the data to one, since it is read more than once", Short(path))
	}
	return File{Path: path, stamp: stampOf(info)}, nil
}

// openLocal opens a local file, unless it is now another version.
func (f File) openLocal() (*os.File, error) {
	opened, err := os.Open(f.Path)
	if err != nil {
		return nil, err
	}
	if info, err := opened.Stat(); err != nil || stampOf(info) != f.stamp {
		opened.Close()
		return nil, Changed(f.Path)
	}
	return opened, nil
}

// Holds reports whether a local file has some bytes at an offset.
func (f File) Holds(offset int64, mark string) bool {
	opened, err := f.openLocal()
	if err != nil {
		return false
	}
	defer opened.Close()
	return holds(opened, offset, mark)
}

func holds(contents io.ReaderAt, offset int64, mark string) bool {
	found := make([]byte, len(mark))
	n, _ := contents.ReadAt(found, offset)
	return string(found[:n]) == mark
}

// Changed reports that a file is no longer the version that was opened.
func Changed(path string) error {
	return feature.Errorf(feature.Changed, "%s changed after the request was planned; send the request again", Short(path))
}

// Verify fails with feature.Changed unless every local file is still the same version.
func Verify(files []File) error {
	for _, file := range files {
		if file = file.stored(); file.remote != nil {
			continue
		}
		if now, err := Stat(file.Path); err != nil || now != file {
			return Changed(file.Path)
		}
	}
	return nil
}

// Identity is a digest of the files' versions and of the way they are read.
func Identity(files []File, reading string) string {
	digest := sha256.New()
	fmt.Fprintf(digest, "%q", reading)
	for _, file := range files {
		fmt.Fprint(digest, file.version())
	}
	return hex.EncodeToString(digest.Sum(nil)[:16])
}

// File times move in ticks: of the kernel's timer, or of up to two seconds where no fraction is kept.
const (
	fineTick   = 15 * time.Millisecond
	coarseTick = 2*time.Second + fineTick
)

// Unsettled returns for how much longer a write to one of the files could leave its version the same.
func Unsettled(files []File) time.Duration {
	var longest time.Duration
	now := time.Now().UnixNano()
	for _, file := range files {
		file, tick := file.stored(), fineTick
		if file.stamp.changed%int64(time.Second) == 0 {
			tick = coarseTick
		}
		if age := time.Duration(now - file.stamp.changed); age.Abs() < tick {
			longest = max(longest, tick-age)
		}
	}
	return longest
}

// Settle waits until any further write must make a new version. What is read after
// that, and then verified, may be remembered by identity.
func Settle(ctx context.Context, files []File) error {
	return parallel.Sleep(ctx, Unsettled(files))
}

// Recall returns what learn finds out about a file, or what it found before, even in another
// process. The question must differ whenever the answer for the same contents could.
func Recall[T any](ctx context.Context, file File, question string, learn func() (T, error)) (T, error) {
	files := []File{file}
	if file.unvouched() || Unsettled(files) > 0 {
		return learn()
	}
	return feature.Recall(ctx, Identity(files, question), true, nil, func() (T, error) {
		learned, err := learn()
		if err == nil {
			err = Verify(files)
		}
		return learned, err
	})
}

// Size is the length in bytes of the file as it is stored, which for a member of an archive is the archive's.
func (f File) Size() int64 {
	if f = f.stored(); f.remote != nil {
		return f.remote.Size
	}
	return f.stamp.size
}
