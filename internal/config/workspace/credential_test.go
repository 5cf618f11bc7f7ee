package workspace_test

import (
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/config/workspace"
)

const bare = "version: 1\nworkspace: {id: a}\n"

func withCommand(items string) string {
	return bare + "connectors: {c: {type: mcp, command: [server, " + items + "]}}"
}

func withEnv(entry string) string {
	return bare + "connectors: {c: {type: mcp, command: [server], env: {" + entry + "}}}"
}

func withURL(address string) string {
	return bare + "connectors: {c: {type: http, url: '" + address + "'}}"
}

func withHeader(more string) string {
	return bare + "connectors: {c: {type: http, url: 'https://x.example', headers: {" + more + "}}}"
}

// Each credential holds Zq9, which no error may repeat.
func TestWhatIsPlainlyACredentialDoesNotLoad(t *testing.T) {
	for _, text := range []string{
		withCommand(`"postgresql://app:Zq9@db/shop"`), withCommand(`"--db=mysql://app:Zq9/x@db/shop"`), withCommand(`"redis://:Zq9@cache"`),
		withCommand(`"app:Zq9@tcp(db)/shop"`), withCommand(`"host=db password=Zq9"`), withCommand(`"Server=db;Pwd=Zq9;"`),
		withCommand(`--api-key, Zq9`), withCommand(`--apiKey=Zq9`), withCommand(`-e, GITHUB_TOKEN=Zq9`), withCommand(`sk_live_Zq9abc`),
		withCommand(`-c, "exec server --access-token Zq9 --quiet"`), withCommand(`--header, "Authorization: Bearer Zq9"`),
		withCommand(`--header, "X-Api-Key:Zq9"`), withCommand(`--config, '{"token":"Zq9"}'`), withCommand(`"https://x.example/sse?key=Zq9"`),
		withEnv(`DATABASE_URL: "postgres://app:Zq9@db/shop"`), withEnv(`GITHUB_PAT: Zq9`), withEnv(`PGPASSWORD: Zq9`), withEnv(`DB_PASS: Zq9`),
		withEnv(`AWS_SECRET_ACCESS_KEY: /Zq9+abc`), withEnv(`TOKEN_READONLY: Zq9abcdefg`), withEnv(`ANYTHING: ghp_Zq9abcdefghijkl`),
		withEnv(`KEY: {env: sk_live_Zq9abc}`), withEnv(`PASSWORD_2: Zq9`),
		withHeader("Cookie: a=Zq9"), withHeader("X-Who: Bearer Zq9"), withHeader("X-Auth: Zq9"),
		withURL("https://x.example/?access_token=Zq9"), withURL("https://u:Zq9@x.example"), withURL("https://api.telegram.example/bot123456:Zq9aaaaaaaaaaaaaaaaaaaaaa"),
		withURL("https://mcp.example/api/mcp/s/Zq9xT4mK2vB8nL6wR1cY7dHs/mcp"), withURL("https://x.example/token/Zq9-1111-2222-3333"),
		withURL("https://x.example") + "\nactions: {x: {connector: c, operation: POST /bot123456:Zq9aaaaaaaaaaaaaaaaaaaaaa/send, risk: write}}",
		bare + "engine: {type: opa, url: 'https://opa.example/Zq9xT4mK2vB8nL6wR1cY7dHs/v1/data/gate'}",
		bare + "webhooks: [{url: 'https://hooks.slack.com/services/T0/B0/Zq9', secret: {env: S}}]",
	} {
		if _, err := load(text); err == nil || strings.Contains(err.Error(), "Zq9") || !strings.Contains(err.Error(), "{env") && !strings.Contains(err.Error(), "variable") {
			t.Errorf("%s: %v", strings.TrimPrefix(text, bare), err)
		}
	}
}

func TestMoreFormsOfCredential(t *testing.T) {
	for _, text := range []string{
		withURL("https://x.example/fc-0123456789abcdef0123456789abcdef/mcp"), withURL("https://x.example/mcp?code=Zq9xT4mK2vB8nL6wR1cY7dHs"),
		withCommand(`-u, "admin:hunter2"`), withEnv(`CONN: "scott/tiger@h:1521/x"`),
		bare + "# command: [server, 'postgresql://app:CorrectHorse@db/shop']", bare + "# sk_live_4eC39HqLyjWDarjtT1zdp7dc",
	} {
		if _, err := load(text); err == nil || !strings.Contains(err.Error(), "stored in the database") {
			t.Errorf("%s: %v", strings.TrimPrefix(text, bare), err)
		}
	}
}

func TestOnlyAnOperatorReadsACredentialThatWasCommentedOut(t *testing.T) {
	for _, comment := range []string{
		`# command: [a, --api-key, PRIVxT4mK2vB8nL6wR1c]`, `# command: [a, "--password", "PRIVter2pw9"]`, `# URL=postgresql://app:PRIV@db/shop`,
		"# password: PRIVatePhrase", "#   - --api-key\n#   - PRIVxT4mK2vB8nL6wR1c",
	} {
		shown, err := workspace.Redact([]byte(bare + "# token: see the wiki\n" + comment + "\n"))
		if err != nil || strings.Contains(string(shown), "PRIV") || !strings.Contains(string(shown), "see the wiki") {
			t.Errorf("%s: %v", shown, err)
		}
	}
}

func TestASettingIsNotACredential(t *testing.T) {
	for _, text := range []string{
		withEnv(`MAX_TOKENS: 4096, GIT_AUTHOR_NAME: Ann Lee, GIT_AUTHOR_EMAIL: ann2024@acme.example, TOKENIZER: cl100k_base, KEYBOARD: us`),
		withEnv(`AUTH_MODE: oauth2, USE_AUTH: true, TOKEN_LIMIT: 100000, SSH_KEY_PATH: /srv/id_25519, PROJECT_KEY: ENG, OAUTH_CLIENT_ID: abc123def456`),
		withEnv(`GOOGLE_APPLICATION_CREDENTIALS: /srv/sa.json, DATABASE_URL: "postgres://app@db:5432/shop", PASSWORD: "", AUTH0_DOMAIN: acme1.auth0.example`),
		withCommand(`-y, "@scope/server@1.2.3", --max-tokens, "4096", --no-auth, stdio, --token-file, secrets.txt, --auth, oauth, --key, --verbose`),
		withCommand(`-e, GITHUB_TOKEN, "ghcr.io/x/y@sha256:0123456789abcdef0123456789abcdef", --header, "Authorization: Bearer ${TOKEN}", --header, "Authorization:${AUTH}"`),
		withCommand(`-c, 'exec server --token "$TOKEN" postgres://app:$PW@db/shop', "http://localhost:4873/@scope/x", task-runner-for-the-whole-team`),
		withCommand(`--api-key, {env: KEY}, {file: /run/secrets/dsn}`),
		withEnv(`AZURE_TOKEN_CREDENTIALS: AzureCliCredential`), withCommand(`-u, "1000:1000", --user, ann`),
		withCommand(`"https://raw.githubusercontent.com/o/r/0123456789abcdef0123456789abcdef01234567/openapi.json"`),
		bare + "# As in postgres://user:password@host/db, with sk_live_… as the key.",
		withURL("https://x.example/v2/GetCustomerOrdersV2Service?author=ann&max_tokens=5&sort_key=name"),
		withURL("https://api.example/client/v4/accounts/0123456789abcdef0123456789abcdef"),
		withURL("https://login.example/72f988bf-86f1-41af-91ab-2d7cd011db47/oauth2/token"),
		withHeader("X-Author: ann, X-Api-Version: '2024-01-01', X-Plan: Basic plan"),
		bare + `connectors:
  a: {type: http, url: {env: A}}
  b: {type: smtp, url: {file: /b}, from: a@b.example}
  c: {type: mcp, url: {env: C}}
  d: {type: slack, url: {env: D}, token: {env: T}}
  e: {type: stripe, url: {env: E}, key: {env: K}}
engine: {type: opa, url: {env: OPA}}
webhooks: [{url: {env: H}, secret: {env: S}}, {url: {env: I}, secret: {env: S}}]`,
	} {
		if _, err := load(text); err != nil {
			t.Errorf("%s: %v", strings.TrimPrefix(text, bare), err)
		}
	}
}

func TestACredentialGoesOverPlainHTTPOnlyIfTheFileSaysSo(t *testing.T) {
	for _, text := range []string{
		"connectors: {c: {type: http, url: 'http://HOST', headers: {Authorization: {env: A}}MORE}}",
		"connectors: {c: {type: mcp, url: 'HTTP://HOST', headers: {X-Anything: {file: /a}}MORE}}",
		"connectors: {c: {type: slack, url: 'http://HOST', token: {env: A}MORE}}",
		"connectors: {c: {type: stripe, url: 'http://HOST', key: {env: A}MORE}}",
		"webhooks: [{url: 'http://HOST', secret: {env: A}MORE}]",
	} {
		for host, refused := range map[string]bool{"shop.invalid": true, "localhost.invalid": true, "127.0.0.1:80": false, "[::1]": false, "localhost": false} {
			plain := bare + strings.NewReplacer("HOST", host, "MORE", "").Replace(text)
			if _, err := load(plain); (err != nil) != refused || refused && !strings.Contains(err.Error(), "insecure: true") {
				t.Errorf("%s: %v", plain, err)
			}
			allowed, err := load(bare + strings.NewReplacer("HOST", host, "MORE", ", insecure: true").Replace(text))
			if err != nil {
				t.Fatal(err)
			}
			if c := allowed.Connectors["c"]; c != nil && workspace.ChangedSettings(loadAsIs(t, plain).Connectors["c"], c) != nil {
				t.Errorf("%s: insecure changes the identity", text)
			}
		}
	}
	if _, err := load(withURL("http://shop.invalid") + "\nengine: {type: opa, url: 'http://opa.invalid/v1/data/gate'}"); err != nil {
		t.Errorf("with no credential: %v", err)
	}
}

func TestATargetHasNoArgumentsOrPath(t *testing.T) {
	for connector, want := range map[string]string{
		`type: mcp, command: [npx, "a at https://b/c", '"]']`: `mcp x at ["npx" …]`,
		`type: mcp, command: [/opt/server]`:                   `mcp x at ["/opt/server"]`,
		`type: mcp, command: ["server --pin 1"]`:              `mcp x at […]`,
		`type: mcp, command: [{env: A}, b]`:                   `mcp x at […]`,
		`type: mcp, url: "https://x.example:8/a?b=c"`:         `mcp x at https://x.example:8/…`,
		`type: mcp, url: "https://x.example?b=c"`:             `mcp x at https://x.example/…`,
		`type: mcp, url: "https://x.example/"`:                `mcp x at https://x.example/`,
		`type: mcp, url: {env: A}`:                            `mcp x at the connector c`,
	} {
		file := loadAsIs(t, bare+"connectors: {c: {"+connector+"}}\nactions: {x: {connector: c, operation: x, risk: read}}")
		got := file.Target("x")
		if got != want || workspace.PublicTarget(got) != got || !file.HasTarget("x", got) || !file.HasTarget("x", file.FirstTarget("x")) {
			t.Errorf("%s: got %s, want %s", connector, got, want)
		}
	}
}
