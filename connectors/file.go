package connectors

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"fletching/feature"
)

// File is one version of a file.
type File struct {
	Path  string
	stamp stamp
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

// Stat returns the current version of a file.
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

// Size is the file's length in bytes.
func (f File) Size() int64 { return f.stamp.size }

// Open opens the file for reading, unless it is now another version.
func (f File) Open() (*os.File, error) {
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

// Holds reports whether the file has some bytes at an offset.
func (f File) Holds(offset int64, mark string) bool {
	opened, err := f.Open()
	if err != nil {
		return false
	}
	defer opened.Close()
	found := make([]byte, len(mark))
	_, err = opened.ReadAt(found, offset)
	return err == nil && string(found) == mark
}

// Changed reports that a file is no longer the version that was opened.
func Changed(path string) error {
	return feature.Errorf(feature.Changed, "%s changed after the request was planned; send the request again", Short(path))
}

// Verify fails with feature.Changed unless every file is still the same version.
func Verify(files []File) error {
	for _, file := range files {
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
		s := file.stamp
		fmt.Fprintf(digest, "%q %d %d %d %d %d", file.Path, s.size, s.modified, s.changed, s.inode, s.device)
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
		tick := fineTick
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
	if wait := Unsettled(files); wait > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(wait):
		}
	}
	return ctx.Err()
}
