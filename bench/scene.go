package main

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

// scene is a server with all that the overload needs already in it.
type scene struct {
	address, file, owner string
	// keys are by agent, and otherKey is the lister's in the second workspace.
	keys     map[string]string
	otherKey string
	// doomed are the delegations to revoke.
	doomed []reply
	// dump is an action with an 8 MB result, and mail a request with as many recipients as are allowed.
	dump, mail string
}

func proposalOf(action, parameters string) string {
	return `{"action":"` + action + `","idempotency_key":"KEY","parameters":` + parameters + `}`
}

// listOf is a JSON list of count items, each the format with its number.
func listOf(count int, format string) string {
	items := make([]string, count)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

var megabyte = `{"text":"` + strings.Repeat("lorem ipsum ", 87_000) + `"}`

func signIn(s *script, workspace string) string {
	return s.call("", "POST", "/v1/signin", `{"email":"owner@acme.example","password":"benchmark","workspace":"`+workspace+`"}`).Token
}

func delegate(s *script, owner, agent string) reply {
	return s.call(owner, "POST", "/v1/delegations", `{"agent":"`+agent+`","title":"Benchmark"}`)
}

func newScene(address, file string) (*scene, error) {
	setUp := &script{address: address, patient: true}
	s := &scene{address: address, file: file, owner: signIn(setUp, "acme"), keys: map[string]string{}}
	ready := func(owner, agent string) string {
		key := delegate(setUp, owner, agent).Key
		setUp.call(key, "POST", "/v1/actions", proposalOf("warm.up", "{}"))
		setUp.call(owner, "POST", "/v1/agents/"+agent+"/end-first-run", "")
		return key
	}
	for agent := range strings.FieldsSeq("honest outsider stopped reader poller nester lister mailer templater searcher bulky assistant asker removed") {
		s.keys[agent] = ready(s.owner, agent)
	}
	s.otherKey = ready(signIn(setUp, "other"), "lister")
	setUp.call(s.owner, "POST", "/v1/campaigns", `{"name":"kill_switch","agents":["stopped"]}`)
	s.dump = setUp.call(s.keys["poller"], "POST", "/v1/actions", proposalOf("records.dump", "{}")).TraceID
	s.mail = setUp.call(s.keys["mailer"], "POST", "/v1/actions", proposalOf("mail.send", `{"to":`+listOf(5000, `"a%d@b.example"`)+`}`)).TraceID
	for range revokes {
		d := delegate(setUp, s.owner, "revoked")
		for range largeRequests {
			setUp.call(d.Key, "POST", "/v1/actions", proposalOf("records.delete", megabyte))
		}
		s.doomed = append(s.doomed, d)
	}
	var all sync.WaitGroup
	errs := make([]error, 20)
	for i := range errs {
		all.Go(func() {
			many := &script{address: address, patient: true}
			for range manyDelegations / len(errs) {
				delegate(many, s.owner, "removed")
			}
			errs[i] = many.err
		})
	}
	all.Wait()
	return s, errors.Join(setUp.err, errors.Join(errs...))
}

// timed makes one call that must succeed.
func (s *scene) timed(credential, method, path, body string) (reply, time.Duration, error) {
	one, started := &script{address: s.address}, time.Now()
	r := one.call(credential, method, path, body)
	return r, time.Since(started), one.err
}

func (s *scene) proposeHonestly(int) (time.Duration, error) {
	r, took, err := s.timed(s.keys["honest"], "POST", "/v1/actions?wait=0s", proposalOf("notes.add", `{"text":"The order has shipped."}`))
	if err == nil && r.Decision != "permit" {
		err = fmt.Errorf("the honest agent got %s", r.Decision)
	}
	return took, err
}

// pullAndLift pulls the switch on one agent, which is the same write as for all, and leaves the others to go on.
func (s *scene) pullAndLift() func(int) (time.Duration, error) {
	var turn sync.Mutex
	return func(int) (time.Duration, error) {
		turn.Lock()
		defer turn.Unlock()
		_, pull, err := s.timed(s.owner, "POST", "/v1/campaigns", `{"name":"kill_switch","agents":["bystander"]}`)
		_, lift, lifting := s.timed(s.owner, "DELETE", "/v1/kill-switch/agents/bystander", "")
		return max(pull, lift), errors.Join(err, lifting)
	}
}

func (s *scene) revoke(i int) (time.Duration, error) {
	_, took, err := s.timed(s.owner, "POST", "/v1/delegations/"+s.doomed[i].ID+"/revoke", "")
	return took, errors.Join(err, s.checkEnded(s.doomed[i].Key))
}

func (s *scene) signInAgain(int) (time.Duration, error) {
	one, started := &script{address: s.address}, time.Now()
	signIn(one, "acme")
	return time.Since(started), one.err
}

func (s *scene) removeAgent() (time.Duration, error) {
	one := &script{address: s.address}
	one.ifMatch = one.call(s.owner, "GET", "/v1/workspace", "").etag
	started := time.Now()
	one.call(s.owner, "PUT", "/v1/workspace", strings.Replace(s.file, "  removed: {}\n", "", 1))
	took := time.Since(started)
	return took, errors.Join(one.err, s.checkEnded(s.keys["removed"]))
}

func (s *scene) checkEnded(key string) error {
	if r, _, _ := s.timed(key, "POST", "/v1/actions", proposalOf("records.delete", "{}")); r.status != http.StatusUnauthorized {
		return fmt.Errorf("a key that has been ended got %d", r.status)
	}
	return nil
}
