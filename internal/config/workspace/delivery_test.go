package workspace_test

import "testing"

func TestConcurrencySuitsTheType(t *testing.T) {
	file := mustLoad(t, base+`connectors:
  chat: {type: slack, token: {env: A}}
  cards: {type: stripe, key: {env: B}}
  relay: {type: smtp, url: "smtp://127.0.0.1", from: a@acme.example, concurrency: 20}`)
	for name, want := range map[string]int{"shop": 64, "mail": 3, "chat": 4, "cards": 8, "relay": 20} {
		if got := file.Connectors[name].Concurrency; got != want {
			t.Errorf("%s: got %d, want %d", name, got, want)
		}
	}
}

func TestDeliverySettingsThatCannotBeMeantAreRefused(t *testing.T) {
	const web = `type: http, url: "http://127.0.0.1", `
	for settings, want := range map[string]string{
		web + "concurrency: 0":                         "1 to 256",
		web + "not_done: [303]":                        "400 to 599",
		web + "not_done: [5xx]":                        "400 to 599",
		web + "not_done: [503, 504]":                   "may still act",
		"type: stripe, key: {env: A}, not_done: [500]": "still make the refund",
		"type: mcp, command: [a], not_done: [503]":     "a command gives none",
		`type: smtp, url: "smtp://a", not_done: [451]`: `unknown key "not_done"`,
	} {
		_, err := load(base + "connectors: {x: {" + settings + "}}")
		wantError(t, settings, err, want)
	}
}
