package action_test

import (
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/countersign-gate/countersign/internal/base/action"
)

func maskOf(values ...string) action.Mask {
	var versions []jsontext.Value
	for _, value := range values {
		versions = append(versions, jsontext.Value(`{"open":"plain","s":`+value+`}`))
	}
	return action.NewMask([]string{"s"}, versions...)
}

func TestMaskHidesEchoes(t *testing.T) {
	const hidden = action.Masked
	for _, c := range []struct {
		name       string
		mask       action.Mask
		text, want string
	}{
		{"each time", maskOf(`"abc"`), "abc, plain, abc", hidden + ", plain, " + hidden},
		{"in either case", maskOf(`"aBc"`), "abc ABC", hidden + " " + hidden},
		{"in a URL", maskOf(`"a b/c"`), "/a%20b%2Fc?q=a+b%2Fc", "/" + hidden + "?q=" + hidden},
		{"with its spaces folded", maskOf(`"a\n b"`), "a b", hidden},
		{"in quotes", maskOf(`"o'k \"x\"\n"`), `o'k \"x\"\n, o\'k "x"\n`, hidden + ", " + hidden},
		{"cut short", maskOf(`"0123456789abcdefghij"`), "0123456789abcdefg…", hidden + "…"},
		{"cut inside a character", maskOf(`"0123456789abcdeé!"`), "0123456789abcdeè", hidden},
		{"whose escaped form starts alike", maskOf(`"correct-horse-battery staple 42"`), "correct-horse-battery staple 42.", hidden + "."},
		{"that start alike", maskOf(`"DE89370400440532013000"`, `"DE89370400440532999999"`), "DE89370400440532999999", hidden},
		{"one inside another", maskOf(`["abc","abcdef"]`), "abcdef abcd", hidden + " " + hidden + "d"},
		{"nested, but not their names", maskOf(`{"pin":[4321]}`), "pin 4321", "pin " + hidden},
		{"but not very short ones", maskOf(`"ab"`), "about", "about"},
		{"but none without names", action.Mask{}, "abc", "abc"},
	} {
		if got := c.mask.Text(c.text); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestMaskKeepsJSONValid(t *testing.T) {
	mask := maskOf(`["4321","abc"]`)
	for document, want := range map[string]string{
		`{"abc":[4321,9007199254740993,null,"\u0061bc!"]}`: `{"••••••":["••••••",9007199254740993,null,"••••••!"]}`,
		`{"4321":1,"abc":2}`: `"••••••"`,
	} {
		if got := mask.JSON(jsontext.Value(document)); string(got) != want {
			t.Errorf("%s: got %s, want %s", document, got, want)
		}
	}
}

func TestMaskLeavesOtherParametersExact(t *testing.T) {
	got := maskOf(`"abc"`).Parameters(jsontext.Value(`{"n":1.50,"s":true,"text":"abc"}`))
	if want := `{"n":1.50,"s":"••••••","text":"abc"}`; string(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestUnmaskRestoresOnlyWhatWasLeftMasked(t *testing.T) {
	for edited, want := range map[string]string{
		`{"open":"••••••","s":"••••••"}`: `{"open":"••••••","s":[1]}`,
		`{"s":"new"}`: `{"s":"new"}`,
		`{}`:          `{}`,
	} {
		got, err := maskOf(`[1]`).Unmask(jsontext.Value(edited), jsontext.Value(`{"open":"plain","s":[1]}`))
		if err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v, want %s", edited, got, err, want)
		}
	}
}
