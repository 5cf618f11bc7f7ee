//go:build !linux

package signer

import "os"

const writeThrough = os.O_SYNC
