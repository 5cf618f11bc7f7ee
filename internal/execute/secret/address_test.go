package secret_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/countersign-gate/countersign/internal/config/workspace"
	"github.com/countersign-gate/countersign/internal/execute/secret"
)

func addressHash(key, value string) string {
	return secret.HashAddresses([]workspace.Setting{{Key: key}}, func(workspace.Value) string { return value })
}

func TestAnAddressCountsAndItsPasswordDoesNot(t *testing.T) {
	for _, form := range []string{
		"postgresql://app:PW@WHERE/shop", "postgresql://WHERE:PW@db/shop", "postgresql://app:PW@db/WHERE", "redis://:PW@WHERE:6379/0",
		"postgresql://db/shop?password=PW&host=WHERE", "mongodb://app:PW@a:1,b:2/shop?authSource=WHERE", "https://PW@WHERE/repo.git",
		"https://WHERE/mcp?api_key=PW", "https://api.example/?access_token=PW&account=WHERE", "https://WHERE/c?sv=1&sig=PW",
		"postgresql://app:a/PW@b@WHERE/shop", "postgresql://app:a?PW@WHERE/shop", "postgresql://app:a;PW@WHERE/shop",
		"jdbc:postgresql://WHERE/shop?user=app&password=PW", "jdbc:sqlserver://db:1433;password=PW;databaseName=WHERE",
		"jdbc:sqlserver://WHERE:1433;password=a@PW", "https://WHERE:8443/mcp?user=a@b.example&token=PW",
		"sqlite:///var/WHERE.db", "app:PW@tcp(WHERE:3306)/shop", "host=WHERE password=PW dbname=shop",
		`host=db password='a \' PW' dbname=WHERE`, "host=db password=a;PW user=WHERE", "password=PW host = WHERE",
		"Server=WHERE;User Id=app;Password=two PW;", "Data Source=db;Pwd={a;PW};Initial Catalog=WHERE",
		"DefaultEndpointsProtocol=https;AccountName=WHERE;AccountKey=PW==", "Endpoint=sb://WHERE/;SharedAccessKey=PW=",
	} {
		hash := func(where, password string) string {
			return addressHash("env.X", strings.NewReplacer("WHERE", where, "PW", password).Replace(form))
		}
		if hash("staging", "one") == hash("production", "one") {
			t.Errorf("%s: another address is the same", form)
		}
		if hash("staging", "one") != hash("staging", "two") {
			t.Errorf("%s: another password is another address", form)
		}
	}
}

func TestABareWordIsAnAddressUnlessItSeemsACredential(t *testing.T) {
	for key, counts := range map[string]bool{
		"env.DB_HOST": true, "env.PGDATABASE": true, "headers.X-Account-Id": true, "env.AWS_REGION": true,
		"headers.X-Shop-Domain": true, "env.NODE_ENV": true, "env.AWS_PROFILE": true, "env.PGUSER": true, "username": true,
		"token": false, "password": false, "env.GITHUB_PAT": false, "env.DB_PASSWORD": false, "env.PASSPORT": false,
	} {
		if got := addressHash(key, "a.b-c") != ""; got != counts {
			t.Errorf("%s counts: %t", key, got)
		}
	}
	const random = "4eC39HqLyjWDarjtT1zdp7dc"
	if addressHash("env.STRIPE", "sk_"+random) != "" || addressHash("headers.Openai-Organization", "org-"+random) == "" {
		t.Error("a random word must count only under the name of a place")
	}
	for _, token := range []string{"Bearer abc.def", "Basic YTpi==", "session=abc; theme=dark", `{"token_uri":"https://a.example","private_key":"k"}`} {
		if addressHash("env.SERVICE_ACCOUNT", token) != "" {
			t.Errorf("%s is taken for an address", token)
		}
	}
}

func TestASecretFileCountsAsItIsOrLastWas(t *testing.T) {
	path := filepath.Join(t.TempDir(), "url")
	keeper, settings := secret.NewKeeper(os.LookupEnv), []workspace.Setting{{Key: "env.X", Value: workspace.Value{File: path}}}
	if hash, err := keeper.Addresses(settings); hash != "" || err == nil {
		t.Errorf("before there is a file: %x, %v", hash, err)
	}
	for _, address := range []string{"postgres://a", "postgres://b"} {
		for _, change := range []func() error{func() error { return os.WriteFile(path, []byte(address+"\n"), 0o600) }, func() error { return os.Remove(path) }} {
			if err := change(); err != nil {
				t.Fatal(err)
			}
			if hash, err := keeper.Addresses(settings); hash != addressHash("env.X", address) || err != nil {
				t.Errorf("%s: %x, %v", address, hash, err)
			}
		}
	}
}
