package signer

import "syscall"

// writeThrough has a write reach the disk without waiting for the file's times too, which costs more than the write.
const writeThrough = syscall.O_DSYNC
