package spool

import "mirrord/internal/vfs"

// Public names for what Options.FS needs.
type (
	// FS is the file system under a spool.
	FS = vfs.FS
	// File is an open file of an FS.
	File = vfs.File
	// OpenMode says how FS.Open treats a file.
	OpenMode = vfs.Mode
)

// The ways to open a file.
const (
	OpenReadOnly = vfs.ReadOnly
	OpenExisting = vfs.Existing // read and write
	OpenCreate   = vfs.Create   // read and write, made if missing
)

// ErrLocked is what FS.Lock wraps if another process holds the lock.
var ErrLocked = vfs.ErrLocked
