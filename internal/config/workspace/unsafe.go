package workspace

// Unsafe is something that an earlier release loaded and this one refuses. A stored file may go on holding it until
// its section is next changed. Its message quotes no value.
type Unsafe struct {
	Problem
	Section string
}

// refuse records something [Unsafe]. The loader must go on to build a file that is as safe as it can be made.
func (l *loader) refuse(n *node, message, hint string) {
	l.file.Unsafe = append(l.file.Unsafe, Unsafe{n.Problem(message, hint), l.section})
}

// CheckSince returns [Problems] for what is unsafe in the sections that differ from those of the file in force, which
// is nil if there is none.
func (f *File) CheckSince(current *File) error {
	var refused Problems
	next, err := f, error(nil)
	// Hidden values are taken to be unchanged. The server checks again with the real ones.
	if f.Unsafe != nil && current != nil && (f.hasPlaceholders || current.hasPlaceholders) {
		if next, err = f.Redacted(); err == nil {
			current, err = current.Redacted()
		}
		if err != nil {
			return err
		}
	}
	for _, u := range f.Unsafe {
		if current == nil || current.outline.Parts[u.Section].Hash != next.outline.Parts[u.Section].Hash {
			refused = append(refused, u.Problem)
		}
	}
	if refused == nil {
		return nil
	}
	return refused
}
