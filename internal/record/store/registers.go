package store

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/countersign-gate/countersign/internal/base/identity"
	"github.com/countersign-gate/countersign/internal/record/sqldb"
	"github.com/countersign-gate/countersign/internal/record/trail"
)

// Registers holds a workspace's stored versions, people and delegations, to be compared with the rows that made them.
type Registers struct {
	versions, inForce, people, delegations register
	// texts holds the digest of each version's text, which is empty where that is erased. erased holds the row that says so.
	texts  map[string]string
	erased map[string]int64
}

// register is one table as it was when head was the trail's last row, and as the rows up to that one tell it.
type register struct {
	kind         string
	head         int64
	stored, told map[string]fields
	lastRow      map[string]int64
}

// fields holds what is compared of one entry, by name.
type fields map[string]string

// readRegister runs a query for the head, a key and the named fields. Being one query, it sees one instant.
func (r *Reader) readRegister(kind, names, query string) (register, error) {
	reg := register{kind: kind, stored: map[string]fields{}, told: map[string]fields{}, lastRow: map[string]int64{}}
	columns := strings.Fields(names)
	err := r.q.Query(r.ctx, query+` WHERE w.id = ?`, []any{r.Workspace}, func(row sqldb.Row) error {
		values := make([]*string, len(columns)+1)
		into := []any{&reg.head}
		for i := range values {
			into = append(into, &values[i])
		}
		if err := row.Scan(into...); err != nil || values[0] == nil {
			return err
		}
		entry := fields{}
		for i, name := range columns {
			entry[name] = *values[i+1]
		}
		reg.stored[*values[0]] = entry
		return nil
	})
	return reg, err
}

// Registers reads what is stored. Read the trail afterwards, and give each row to [Registers.Add].
func (r *Reader) Registers() (*Registers, error) {
	all := &Registers{texts: map[string]string{}, erased: map[string]int64{}}
	var errs [4]error
	all.versions, errs[0] = r.readRegister("version", "author time", `SELECT w.head_seq, CAST(v.version AS TEXT), v.author, CAST(v.at / 1000 AS TEXT)
		FROM workspaces w LEFT JOIN versions v ON v.workspace = w.id`)
	all.inForce, errs[1] = r.readRegister("the file", "version digest", `SELECT w.head_seq, CASE WHEN w.version <> 0 THEN 'in force' END,
		CAST(w.version AS TEXT), w.file_digest FROM workspaces w`)
	all.people, errs[2] = r.readRegister("the person", "role operator", `SELECT w.head_seq, p.email, p.role, CASE WHEN p.operator THEN 'true' ELSE 'false' END
		FROM workspaces w LEFT JOIN people p ON p.workspace = w.id`)
	all.delegations, errs[3] = r.readRegister("delegation", "agent delegator account state toggles", `SELECT w.head_seq, d.id, d.agent, d.delegator_email,
		COALESCE(p.email, d.delegator_email), d.state, d.toggles
		FROM workspaces w LEFT JOIN delegations d ON d.workspace = w.id LEFT JOIN people p ON p.id = d.delegator_id`)
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	for key, version := range all.versions.stored {
		number, _ := strconv.Atoi(key)
		source, err := r.storedSource(number)
		if err != nil {
			return nil, err
		} else if len(source) > 0 {
			all.texts[key] = trail.Digest(string(source))
		}
		millis, _ := strconv.ParseInt(version["time"], 10, 64)
		version["time"] = trail.Time(time.UnixMilli(millis))
	}
	return all, nil
}

// tell notes what a row says of an entry. With nil it says that the entry is gone.
func (reg *register) tell(row trail.Row, key string, said fields) {
	if row.Seq > reg.head {
		return
	}
	if reg.lastRow[key] = row.Seq; said == nil {
		delete(reg.told, key)
		return
	}
	if reg.told[key] == nil {
		reg.told[key] = fields{}
	}
	maps.Copy(reg.told[key], said)
}

// Add takes the trail's next row.
func (all *Registers) Add(row trail.Row) {
	version, delegator := strconv.Itoa(row.Version), row.Details["delegator"]
	switch family, verb, _ := strings.Cut(row.Event, "."); {
	case row.Event == "workspace.applied":
		all.versions.tell(row, version, fields{"author": row.Actor, "time": row.At, "text": row.Digest})
		all.inForce.tell(row, "in force", fields{"version": version, "digest": row.Digest})
	case row.Event == "workspace.version_erased":
		all.erased[version] = row.Seq
	case row.Event == "person.removed":
		all.people.tell(row, row.Subject, nil)
	case family == "person" && row.Details["role"] != "":
		// The first release's rows do not say who is an operator: that was whom the command line added, for good.
		operator := cmp.Or(row.Details["operator"], all.people.told[row.Subject]["operator"], strconv.FormatBool(row.Actor == identity.Operator))
		all.people.tell(row, row.Subject, fields{"role": row.Details["role"], "operator": operator})
	case family != "delegation":
	case verb == "created":
		all.delegations.tell(row, row.Delegation, fields{"agent": row.Agent, "state": string(Running)})
		fallthrough
	case verb == "changed":
		all.delegations.tell(row, row.Delegation, fields{"toggles": row.Details["toggles"]})
		fallthrough
	case verb == "taken_over":
		all.delegations.tell(row, row.Delegation, fields{"delegator": delegator, "account": delegator})
	case verb == "resumed":
		all.delegations.tell(row, row.Delegation, fields{"state": string(Running)})
	case slices.Contains([]DelegationState{Paused, Done, Revoked}, DelegationState(verb)):
		all.delegations.tell(row, row.Delegation, fields{"state": verb})
	}
}

// Mismatch returns the first entry that is not as its rows say, or nil.
func (all *Registers) Mismatch() *Mismatch {
	found := cmp.Or(all.versions.mismatch(), all.inForce.mismatch(), all.people.mismatch(), all.delegations.mismatch())
	for _, version := range slices.Sorted(maps.Keys(all.versions.told)) {
		text, erasedAt, problem := all.texts[version], all.erased[version], ""
		switch {
		case found != nil:
		case text == "" && erasedAt == 0:
			problem = "has lost its text, and no row records an erasure"
		case text != "" && text != all.versions.told[version]["text"]:
			problem = "has another text than the one that was applied"
		case text != "" && erasedAt != 0 && erasedAt <= all.versions.head:
			problem = fmt.Sprintf("still has its text, which row %d says was erased", erasedAt)
		}
		if problem != "" {
			return &Mismatch{all.versions.lastRow[version], "version " + version + " " + problem}
		}
	}
	return found
}

func (reg *register) mismatch() *Mismatch {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(reg.stored)), maps.Keys(reg.told))
	slices.Sort(keys)
	for _, key := range keys {
		stored, told := reg.stored[key], reg.told[key]
		fail := func(format string, args ...any) *Mismatch {
			return &Mismatch{reg.lastRow[key], reg.kind + " " + key + " " + fmt.Sprintf(format, args...)}
		}
		if stored == nil {
			return fail("is in the trail, but gone from the database")
		} else if told == nil {
			return fail("is in the database, but no row puts it there")
		}
		for _, name := range slices.Sorted(maps.Keys(stored)) {
			if stored[name] != told[name] {
				return fail("is stored with the %s %q, but its rows say %q", name, stored[name], told[name])
			}
		}
	}
	return nil
}
