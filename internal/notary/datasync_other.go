//go:build !linux

package notary

import "os"

const writeThrough = os.O_SYNC
