//go:build !unix

package sqldb

func refuseOtherName(string) error { return nil }
