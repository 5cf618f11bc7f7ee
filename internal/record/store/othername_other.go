//go:build !unix

package store

func refuseOtherName(string) error { return nil }
