package store_test

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/record/store"
	. "github.com/countersign-gate/countersign/internal/test/testbed"
)

// reachable lists the store's exported methods and fields that code outside the package can get to from a type.
func reachable(from reflect.Type, seen map[reflect.Type]bool) (names []string) {
	if seen[from] {
		return nil
	}
	seen[from] = true
	member := func(name string, of reflect.Type) {
		if strings.HasPrefix(strings.TrimPrefix(from.String(), "*"), "store.") {
			names = append(names, from.String()+"."+name)
		}
		names = append(names, reachable(of, seen)...)
	}
	for method := range from.Methods() {
		member(method.Name, method.Type)
	}
	var parts []reflect.Type
	switch from.Kind() {
	case reflect.Struct:
		parts = append(parts, reflect.PointerTo(from))
		for _, field := range reflect.VisibleFields(from) {
			if field.IsExported() {
				member(field.Name, field.Type)
			}
		}
	case reflect.Func:
		parts = slices.AppendSeq(slices.Collect(from.Ins()), from.Outs())
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map, reflect.Chan:
		parts = append(parts, from.Elem())
	}
	for _, part := range parts {
		names = append(names, reachable(part, seen)...)
	}
	return names
}

func TestTheAgentsHandleHasNoWayToAPassword(t *testing.T) {
	forbidden := regexp.MustCompile(`\S*(Password|Login)\S*|store\.(Store|Tx)\.\S+`)
	found := func(from reflect.Type) string {
		return strings.Join(forbidden.FindAllString(strings.Join(reachable(from, map[reflect.Type]bool{}), " "), -1), " ")
	}
	Contains(t, found(reflect.TypeFor[*store.Store]()), "store.Login.Password")
	Equal(t, "from the agents' handle", found(reflect.TypeFor[store.AgentStore]()), "")
}

func TestWhatAgentsReadOfPeopleHoldsNoPassword(t *testing.T) {
	f := setUp(t, SQLite(t))
	login := store.Login{PersonRecord: store.PersonRecord{Account: olga.Account, Joined: true}, Password: "the-hash"}
	Must(t, f.write(func(tx *store.Tx) error { return tx.SaveLogin("operator", "person.joined", login) }))
	Equal(t, "stored", underLock(f, func(tx *store.Tx) (string, error) { return tx.Password(olga.ID) }), login.Password)

	view := f.ForAgents().Read(t.Context(), space)
	people, err := view.People()
	Must(t, err)
	person, err := view.Person(olga.ID)
	Must(t, err)
	read := fmt.Sprintf("%#v", append(people, person))
	Equal(t, "records", strings.Count(read, olga.Email), 2)
	Equal(t, "hashes", strings.Count(read, login.Password), 0)
}
